// Pages through a topic in both directions, newest at the top.
//
// The address names the screen: `before` or `after` a position, `at` a position or a
// time, or `from=oldest`. With none, it is the newest records.

import {go, topicAddress} from '../../lib/address.js';
import {Problem} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {count, parseTime, plural} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {scan} from '../../model/scan.js';
import {recordTable} from '../../parts/records.js';
import {button, empty, field, loaded, notice, textInput} from '../../parts/widgets.js';
import {filterForm, filtersOf} from './filters.js';

/** @import {Query} from '../../lib/api.js' */
/** @import {Watched} from '../../lib/watch.js' */
/** @import {LogRecord} from '../../model/types.js' */
/** @import {World} from '../../model/world.js' */
/** @import {Pane} from './page.js' */

/**
 * @typedef {object} Screen
 * @property {LogRecord[]} records Newest first.
 * @property {number} [older] The `before` of the next screen down, if there may be one.
 * @property {number} [newer] The `after` of the next screen up.
 * @property {number} [missed] The position that was asked for, if it is not among the records.
 */

const screenRecords = 50;

/**
 * @param {string} topic @param {Record<string, string>} query @param {Query} filters @param {AbortSignal} signal
 * @returns {Promise<Screen>}
 */
async function load(topic, {before, after, at, from}, filters, signal) {
  if (after || from) {
    const {records, resume} = await scan(topic, {after}, filters, screenRecords, signal);
    if (after && resume === undefined && records.length < screenRecords) return load(topic, {}, filters, signal);
    return {records: records.toReversed(), newer: resume, older: after ? records[0]?.position ?? Number(after) + 1 : undefined};
  }
  const position = /^\d[\d,]*$/.test(at ?? '') ? Number(at.replaceAll(',', '')) : undefined;
  const since = at && position === undefined ? parseTime(at) : '';
  if (since === undefined) throw new Problem({code: 'invalid', detail: `“${at}” is neither a position nor a time such as 2026-01-05 10:00`});
  const {records, resume, head} = await scan(topic, {after: before, from: position, since}, {...filters, reverse: true}, screenRecords, signal);
  return {
    records, older: resume,
    newer: before || at ? records[0]?.position ?? (before ? Number(before) - 1 : position ?? head) : undefined,
    missed: records[0]?.position === position ? undefined : position,
  };
}

/** @param {string} topic @param {World} world @returns {Pane} */
export function browsePane(topic, world) {
  /** @type {Record<string, string>} */
  let draft = {}, filters = draft;
  /** @type {Watched<Screen>} */
  let screen;
  /** It stays in sight until the next one has come, and so do its buttons. @type {Screen | undefined} */
  let previous;
  /** @type {Set<number>} */
  const open = new Set();

  /** @param {Query} place */
  const turn = place => go(topicAddress(topic, {...filters, ...place}));

  /** @param {Screen} screen */
  function content({records, older, newer, missed}) {
    const filtered = Object.keys(filters).length > 0;
    return [
      h('div.pager',
        h('span.muted', {role: 'status'}, records.length > 0 && `${plural(records.length, 'record')}, positions ${records[0].position} to ${records.at(-1)?.position}`),
        h('div.actions',
          button('Newest', () => turn({})),
          button('‹ Newer', () => turn({after: newer}), {off: newer === undefined}),
          button('Older ›', () => turn({before: older}), {off: older === undefined}),
          button('Oldest', () => turn({from: 'oldest'}), {off: older === undefined && records.length > 0}))),
      missed !== undefined && notice('warn', `No ${filtered ? 'matching ' : ''}record of this topic is at position ${missed}.`, records.length > 0 && ' These come before it.'),
      records.length ? recordTable(records, open) :
        older !== undefined && newer === undefined ? empty('No match so far', `The search came down to position ${count(older)}. Older goes on from there.`) :
        older !== undefined || newer !== undefined ? empty('Nothing in this stretch of the topic') :
        filtered ? empty('No record matches', 'A key, a type and a tag must each match exactly.') :
        empty('This topic holds no records', 'Add some with ', h('code', `logd append ${topic}`), '.'),
    ];
  }

  return {
    show(query, signal) {
      filters = filtersOf(query);
      draft = {...filters, at: query.at ?? ''};
      previous = screen?.data;
      screen = watch(signal, () => load(topic, query, {...filters, consistency: world.consistency}, signal), {
        once: true,
        seen: ({records, missed}) => {
          open.clear();
          if (query.at && records.length && missed === undefined) open.add(records[0].position);
        },
      });
    },
    view() {
      const waiting = !screen.data && !screen.error;
      return [
        filterForm(draft, typed => go(topicAddress(topic, {...filtersOf(typed), at: typed.at?.trim()})),
          field('Go to', textInput(draft, 'at', {placeholder: 'Position, or UTC time'}))),
        h('div', {'aria-busy': waiting}, loaded(waiting ? {...screen, data: previous} : screen, 'the records', content)),
        screen.error && !screen.error.passing && h('footer', button('Show the newest records', () => go(topicAddress(topic)))),
      ];
    },
  };
}
