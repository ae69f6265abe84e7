// Pages through a consumer's list that the API gives in position order, forwards only.

import {call} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {watch} from '../lib/watch.js';
import {button} from './widgets.js';

/** @import {Watched} from '../lib/watch.js' */

const pageItems = 25;

/** @template T */
export class PagedList {
  /** The `after` of each page up to the current one. */
  #pageStarts = [0];
  #positionOf;

  /** @param {string[]} path @param {string} name The reply's list. @param {(item: T) => number} positionOf @param {AbortSignal} signal */
  constructor(path, name, positionOf, signal) {
    this.#positionOf = positionOf;
    /** @type {Watched<{items: T[], more: boolean, total?: number, as_of?: number}>} */
    this.page = watch(signal, async () => {
      for (;; this.#pageStarts.pop()) { // If a page has become empty, go back to the previous one.
        const reply = await call('GET', path, {query: {after: this.#pageStarts.at(-1), limit: pageItems}, signal});
        if (reply[name].length || this.#pageStarts.length === 1) return {...reply, items: reply[name]};
      }
    });
  }

  pager() {
    const {items = [], more = false} = this.page.data ?? {}, depth = this.#pageStarts.length;
    /** @param {number[]} pageStarts */
    const goToPage = pageStarts => {
      this.#pageStarts = [...new Set(pageStarts)];
      this.page.refresh();
    };
    return (more || depth > 1) && h('footer', h('span.muted', `Page ${depth}`), h('div.actions',
      button('‹ Previous', () => goToPage(this.#pageStarts.slice(0, -1)), {off: depth === 1}),
      button('Next ›', () => goToPage([...this.#pageStarts, this.#positionOf(items[items.length - 1])]), {off: !more})));
  }
}
