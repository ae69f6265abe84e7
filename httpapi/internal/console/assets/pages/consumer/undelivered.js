// Lists the records that a consumer never applied.

import {h} from '../../lib/dom.js';
import {clip, count, timestamp, plural} from '../../lib/format.js';
import {consumerPath, typeLabel} from '../../model/report.js';
import {PagedList} from '../../parts/paged-list.js';
import {recordLink} from '../../parts/records.js';
import {table} from '../../parts/table.js';
import {card, loaded, notice, oneLine} from '../../parts/widgets.js';

/** @import {View} from '../../lib/dom.js' */
/** @import {ConsumerKey, Report, Skipped} from '../../model/types.js' */

/** @param {ConsumerKey} key @param {AbortSignal} signal @returns {(report: Report) => View} */
export function undeliveredCards(key, signal) {
  /** Loaded only once the consumer has skipped a record. @type {PagedList<Skipped> | undefined} */
  let list;

  /** @param {number} total */
  function skipped(total) {
    list ??= new PagedList(consumerPath(key, 'skipped'), 'skipped', s => s.position, signal);
    return card('Skipped records', h('span.muted', plural(total, 'record')), loaded(list.page, 'the skipped records', ({items}) => table([
      ['Position', recordLink],
      ['Topic', s => s.topic, 'wide'],
      ['Skipped (UTC)', s => timestamp(s.time), 'wide'],
      ['Tries', s => s.attempts, 'number wide'],
      ['Error', s => h('code', clip(s.error, 400)), 'prose'],
    ], items, s => s.position)), list.pager());
  }

  return ({undelivered, missing_history: ranges, passed_over: types = []}) => [
    undelivered.reset > 0 && notice('plain', `Resets have passed over ${plural(undelivered.reset, 'record')}.`),
    types.length > 0 && card('Types without a handler', h('span.muted', 'Their records were passed over'), table([
      ['Type', t => oneLine(typeLabel(t.type), t.type === typeLabel(t.type) ? 'code' : 'em')],
      ['Records', t => count(t.records), 'number'],
    ], types, t => t.type)),
    undelivered.poison > 0 && skipped(undelivered.poison),
    ranges.length > 0 && card('Missing history', h('span.muted', `${plural(undelivered.gap, 'record')} removed unread`), table([
      ['Topic', r => r.topic],
      ['Partition', r => r.partition, 'number'],
      ['From position', r => r.from, 'number'],
      ['Through', r => r.to, 'number'],
    ], ranges, r => `${r.topic}/${r.partition}/${r.from}/${r.to}`)),
  ];
}
