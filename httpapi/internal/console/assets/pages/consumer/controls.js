// Sends an operator's commands to one consumer.

import {asProblem, call} from '../../lib/api.js';
import {redraw} from '../../lib/dom.js';
import {consumerName, consumerPath, haltCause} from '../../model/report.js';
import {mayReset, notManaged} from '../../model/rights.js';
import {toast} from '../../parts/toast.js';
import {button, notice, sentence} from '../../parts/widgets.js';

/** @import {Query} from '../../lib/api.js' */
/** @import {ConsumerKey, Report} from '../../model/types.js' */
/** @import {Store} from '../../model/store.js' */

export class Controls {
  #store;
  #refresh;
  #busy = false;

  /** @param {ConsumerKey} key @param {Store} store @param {() => Promise<unknown>} refresh Loads the consumer's report. */
  constructor(key, store, refresh) {
    this.key = key;
    this.name = consumerName(key);
    this.#store = store;
    this.#refresh = () => Promise.all([refresh(), store.consumers.refresh()]);
  }

  /** Whether the user's token may send every command. If the rights are unknown, the user may try. @param {Report} report */
  mayManage(report) {
    const {data, error} = this.#store.caller;
    return data ? !notManaged(data, report).length : Boolean(error);
  }

  /** @param {Report} report */
  mayReset(report) {
    const {data} = this.#store.caller;
    return data ? mayReset(data, report) : this.mayManage(report);
  }

  /** Says why there are no buttons. @param {Report} report */
  rightsNotice(report) {
    const {data} = this.#store.caller, lacking = data ? notManaged(data, report) : [];
    return lacking.length > 0 && notice('plain',
      `Your token may ${this.mayReset(report) ? 'see and reset' : 'only see'} this ${report.type}. More needs the admin right on ${lacking.join(', ')}.`);
  }

  /**
   * Resolves once the page shows the outcome. Leaving the page does not cancel the command.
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
      await this.send(command).then(report => this.#showOutcome(command, done, report), error => toast('bad', sentence(asProblem(error))));
      this.#busy = false;
      redraw();
    };
    return button(label, press, {class: className, off: this.#busy});
  }

  /** @param {string} command @param {string} done @param {Report} report The report after the command. */
  #showOutcome(command, done, {halt}) {
    if (command === 'resume' && halt) toast('warn', `${this.name} is not paused, but is still halted because ${haltCause(halt)}.`);
    else toast('good', `${done} ${this.name}.`);
  }
}
