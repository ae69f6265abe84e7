// Pages through a topic in both directions, newest at the top. The address names the screen.

import {go, replaceAddress, topicAddress} from '../../lib/address.js';
import {h} from '../../lib/dom.js';
import {count, timestamp, plural} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {Screens} from '../../model/screen.js';
import {recordTable} from '../../parts/records.js';
import {button, command, empty, field, loaded, notice, select, textInput} from '../../parts/widgets.js';
import {filterForm, filtersOf} from './filters.js';

/** @import {Query} from '../../lib/api.js' */
/** @import {Watched} from '../../lib/watch.js' */
/** @import {Screen} from '../../model/screen.js' */
/** @import {Store} from '../../model/store.js' */
/** @import {Pane} from './page.js' */

/** @param {string} topic @param {Store} store @returns {Pane} */
export function browsePane(topic, store) {
  /** @type {Record<string, string>} */
  let draft = {}, query = draft;
  /** @type {Watched<Screen>} */
  let screen;
  /** The previous screen and its buttons stay visible while the next one loads. @type {Screen | undefined} */
  let previous;
  /** @type {Set<number>} */
  const open = new Set();

  /** @param {Query} [place] */
  const addressOf = place => topicAddress(topic, {...filtersOf(query), by: query.by, ...place});
  const isNewest = () => !['before', 'through', 'after', 'from', 'at'].some(name => query[name]);

  /** Stops the newest screen from updating while the user has a record open. */
  function pin() {
    const top = screen.data?.records[0]?.position;
    if (!open.size || !top || !isNewest()) return;
    query = {...query, through: String(top)};
    replaceAddress(addressOf({through: top}));
    screen.refresh();
  }

  /** @param {Screen} screen */
  function content(screen) {
    const {records, older, newer} = screen;
    return [
      h('div.pager',
        h('span.muted', {role: 'status'}, records.length > 0 && `${plural(records.length, 'record')}, positions ${records[0].position} to ${records.at(-1)?.position}`),
        h('div.actions',
          button('Newest', () => go(addressOf())),
          button('‹ Newer', () => go(addressOf(newer)), {off: !newer}),
          button('Older ›', () => go(addressOf(older)), {off: !older}),
          button('Oldest', () => go(addressOf({from: 'oldest'})), {off: !older && records.length > 0}))),
      searchNotice(screen, query),
      records.length ? h('div', {onclick: pin}, recordTable(records, open, query.by === 'event_time')) : emptyView(topic, screen, query),
    ];
  }

  return {
    show(asked, signal) {
      query = asked;
      draft = {...filtersOf(query), at: query.at ?? '', by: query.by ?? ''};
      previous = screen?.data;
      let first = true;
      screen = watch(signal, () => new Screens(topic, {...filtersOf(query), consistency: store.consistency}, signal).load(query), {
        once: true,
        onData: ({records, position}) => {
          if (first) open.clear();
          if (first && position && records[0]?.position === position) open.add(position);
          first = false;
        },
      });
    },
    changed: () => screen.refreshSoon(),
    view() {
      const waiting = !screen.data && !screen.error;
      return [
        filterForm(draft, typed => go(topicAddress(topic, {...filtersOf(typed), by: typed.by, at: typed.at?.trim()})), [
          field('Go to', textInput(draft, 'at', {placeholder: 'Position, or UTC time'})),
          field('Clock', select(draft, 'by', [['', 'Append time'], ['event_time', 'Event time']])),
        ]),
        h('div', {'aria-busy': waiting}, loaded(waiting ? {...screen, data: previous} : screen, 'the records', content)),
        screen.error && !screen.error.retryable && h('footer', button('Show the newest records', () => go(topicAddress(topic)))),
      ];
    },
  };
}

/** @param {Record<string, string>} query */
const matching = query => Object.keys(filtersOf(query)).length ? 'matching ' : '';

/** Says where a search for a position or a time has landed. @param {Screen} screen @param {Record<string, string>} query */
function searchNotice({records, position, time}, query) {
  if (position !== undefined && records[0]?.position !== position) {
    return notice('warn', `No ${matching(query)}record of this topic is at position ${position}.`, records.length > 0 && ' These come before it.');
  }
  return time && records.length > 0 && notice('info', query.by === 'event_time' ?
    `These begin, at the bottom, with the first event of ${timestamp(time)} UTC or later, and go on in the order of appending.` :
    `These are the first ${matching(query)}records from ${timestamp(time)} UTC on, with the earliest at the bottom.`);
}

/** @param {string} topic @param {Screen} screen @param {Record<string, string>} query */
function emptyView(topic, {older, newer, time}, query) {
  if (time && !newer) return empty(`No ${matching(query)}record is from ${timestamp(time)} UTC or later`);
  if (older?.before && !newer && !query.from) return empty('No match so far', `The search came down to position ${count(Number(older.before))}. Older goes on from there.`);
  if (older || newer) return empty('Nothing in this stretch of the topic');
  if (matching(query)) return empty('No record matches', 'A key, a type and a tag must each match exactly.');
  return empty('This topic holds no records', 'Add some with ', command(`append ${topic}`), '.');
}
