// Tables, and the filter above a long one.

import {h} from '../lib/dom.js';
import {count} from '../lib/format.js';
import {button, empty, textInput} from './widgets.js';

/** @import {View} from '../lib/dom.js' */

/**
 * @template T
 * @typedef {[heading: View, cell: (row: T) => View, className?: string]} Column
 */

/**
 * @template T
 * @param {(Column<T> | false)[]} columns
 * @param {T[]} rows
 * @param {(row: T) => string | number} keyOf
 * @param {(row: T) => View} [detailOf] Gives what to show beneath a row, if anything.
 */
export function table(columns, rows, keyOf, detailOf) {
  const shown = columns.filter(column => column !== false);
  return h('div.scroll', h('table',
    h('thead', h('tr', shown.map(([heading, , name]) => h('th', {scope: 'col', class: name}, heading)))),
    h('tbody', rows.flatMap(row => {
      const key = keyOf(row), detail = detailOf?.(row);
      return [
        h('tr.row', {key, class: detail && 'open'}, shown.map(([, cell, name]) => h('td', {class: name}, cell(row)))),
        detail && h('tr.detail', {key}, h('td', {colspan: shown.length}, detail)),
      ];
    }))));
}

/** A cluster may have thousands of topics, and a topic a thousand partitions. */
const rowsAtOnce = 100;

/** Narrows a list by name, and shows it a part at a time. */
export class Listing {
  #draft = {filter: ''};
  #rowLimit = rowsAtOnce;

  /** @param {string} label */
  filter(label) {
    return textInput(this.#draft, 'filter', {type: 'search', placeholder: label, 'aria-label': label});
  }

  /**
   * @template T
   * @param {(Column<T> | false)[]} columns @param {T[]} rows @param {(row: T) => string} nameOf
   */
  table(columns, rows, nameOf) {
    const wanted = this.#draft.filter.trim().toLowerCase();
    const matches = rows.filter(row => nameOf(row).toLowerCase().includes(wanted));
    if (wanted && !matches.length) return empty('No name matches the filter');
    return [
      table(columns, matches.slice(0, this.#rowLimit), nameOf),
      matches.length > this.#rowLimit && h('footer',
        h('span.muted', `${count(this.#rowLimit)} of ${count(matches.length)}`),
        button('Show more', () => this.#rowLimit += rowsAtOnce)),
    ];
  }
}
