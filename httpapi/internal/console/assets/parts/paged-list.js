// Pages through a consumer's list that the API gives in position order, forwards only.

import {call} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {watch} from '../lib/watch.js';
import {button} from './widgets.js';

/** @import {Watched} from '../lib/watch.js' */

const pageItems = 25;

/** @template T */
export class PagedList {
  /** The `after` of each page up to the present one. */
  #trail = [0];
  #positionOf;

  /** @param {string[]} path @param {string} name The reply's list. @param {(item: T) => number} positionOf @param {AbortSignal} signal */
  constructor(path, name, positionOf, signal) {
    this.#positionOf = positionOf;
    /** @type {Watched<{items: T[], more: boolean, total?: number, as_of?: number}>} */
    this.page = watch(signal, async () => {
      for (;; this.#trail.pop()) { // A page that has emptied gives way to the one before.
        const reply = await call('GET', path, {query: {after: this.#trail.at(-1), limit: pageItems}, signal});
        if (reply[name].length || this.#trail.length === 1) return {...reply, items: reply[name]};
      }
    });
  }

  pager() {
    const {items = [], more = false} = this.page.data ?? {}, depth = this.#trail.length;
    /** @param {number[]} trail */
    const turn = trail => {
      this.#trail = [...new Set(trail)];
      this.page.refresh();
    };
    return (more || depth > 1) && h('footer', h('span.muted', `Page ${depth}`), h('div.actions',
      button('‹ Previous', () => turn(this.#trail.slice(0, -1)), {off: depth === 1}),
      button('Next ›', () => turn([...this.#trail, this.#positionOf(items[items.length - 1])]), {off: !more})));
  }
}
