// Shows records as they are appended.

import {go, topicAddress} from '../../lib/address.js';
import {h} from '../../lib/dom.js';
import {Tail, tailRecords} from '../../model/tail.js';
import {recordTable} from '../../parts/records.js';
import {badge, button, empty, loaded} from '../../parts/widgets.js';
import {filterForm, filtersOf} from './filters.js';

/** @import {LogRecord} from '../../model/types.js' */
/** @import {Store} from '../../model/store.js' */
/** @import {Pane} from './page.js' */

/** @param {string} topic @param {Store} store @returns {Pane} */
export function tailPane(topic, store) {
  /** @type {Record<string, string>} */
  let draft = {};
  let tail = new Tail();
  /** @type {Set<number>} */
  const open = new Set();

  const hold = () => tail.held ??= tail.records;
  function release() {
    tail.held = undefined;
    open.clear();
  }

  /** @param {LogRecord[]} records */
  const content = records => [
    h('div.pager',
      h('span', {role: 'status'},
        tail.held ? badge('warn', 'Held') : tail.error ? badge('bad', 'Reconnecting') : badge('good', 'Following'), ' ',
        h('span.muted.wide', !tail.held ? `the newest ${tailRecords} records at most` :
          tail.records?.[0]?.position !== tail.held[0]?.position && 'newer records have come')),
      button(tail.held ? 'Follow' : 'Hold', tail.held ? release : hold)),
    // Rows must not move or vanish while the user points at them or has them focused.
    records.length ? h('div', {onpointerdown: hold, onfocusin: hold}, recordTable(records, open)) :
      empty('Waiting for records', 'They show here as they are appended.'),
  ];

  return {
    show(query, signal) {
      draft = filtersOf(query);
      release();
      tail = new Tail();
      tail.run(topic, () => ({...filtersOf(query), consistency: store.consistency}), signal);
    },
    changed: now => tail.dropRemoved(now),
    view: () => [
      filterForm(draft, typed => go(topicAddress(topic, {view: 'live', ...filtersOf(typed)}))),
      loaded({data: tail.held ?? tail.records, error: tail.error}, 'the records', content),
    ],
  };
}
