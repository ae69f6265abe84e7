// Sends an operator's commands to one consumer.

import {asProblem, call} from '../../lib/api.js';
import {redraw} from '../../lib/dom.js';
import {consumerName, consumerPath} from '../../model/report.js';
import {toast} from '../../parts/toast.js';
import {button, sentence} from '../../parts/widgets.js';

/** @import {Query} from '../../lib/api.js' */
/** @import {ConsumerKey} from '../../model/types.js' */

export class Controls {
  #refresh;
  #busy = false;

  /** @param {ConsumerKey} key @param {() => Promise<unknown>} refresh Loads whatever a command may have changed. */
  constructor(key, refresh) {
    this.key = key;
    this.name = consumerName(key);
    this.#refresh = refresh;
  }

  /**
   * Resolves once the page shows the outcome. Leaving the page does not call a command off.
   * @param {string} command @param {{method?: string, body?: object, query?: Query}} [request]
   */
  async send(command, {method = 'POST', ...request} = {}) {
    try {
      const reply = await call(method, consumerPath(this.key, command), request);
      await this.#refresh();
      return reply;
    } catch (error) {
      this.#refresh();
      throw error;
    }
  }

  /**
   * A button for a command that loses nothing, and so needs no confirmation.
   * @param {string} label @param {string} command @param {string} done As in "Paused". @param {string} [className]
   */
  button(label, command, done, className) {
    const press = async () => {
      this.#busy = true;
      await this.send(command).then(() => toast('good', `${done} ${this.name}.`), error => toast('bad', sentence(asProblem(error))));
      this.#busy = false;
      redraw();
    };
    return button(label, press, {class: className, off: this.#busy});
  }
}
