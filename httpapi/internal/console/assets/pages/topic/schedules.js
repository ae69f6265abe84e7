// Lists a topic's pending schedules, the earliest first.

import {go, topicAddress} from '../../lib/address.js';
import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {age, none, timestamp} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {keyPreview} from '../../parts/records.js';
import {table} from '../../parts/table.js';
import {valuePreview} from '../../parts/value.js';
import {button, empty, field, form, loaded, oneLine, textInput} from '../../parts/widgets.js';

/** @import {Watched} from '../../lib/watch.js' */
/** @import {LogRecord} from '../../model/types.js' */
/** @import {Pane} from './page.js' */
/** @typedef {{name: string, at: string, record: LogRecord}} Schedule Its record has no position or time yet. */
/** @typedef {{schedules: Schedule[], cursor?: string}} Schedules */

const screenSchedules = 50;

/** @param {Schedule} schedule */
function dueIn({at}) {
  const left = (Date.parse(at) - Date.now()) / 1000;
  return left > 0 ? `in ${age(left)}` : 'due';
}

/** @param {string} topic @returns {Pane} */
export function schedulesPane(topic) {
  const draft = {key: ''};
  let key = '', cursor = '';
  /** @type {Watched<Schedules>} */
  let screen;

  /** @param {string} key @param {string} [cursor] */
  const goToPage = (key, cursor = '') => go(topicAddress(topic, {view: 'schedules', key, cursor}));

  /** @param {Schedules} page */
  const content = ({schedules, cursor: next}) => [
    schedules.length ? table([
      ['Due (UTC)', s => timestamp(s.at), 'time'],
      ['When', dueIn, 'wide'],
      ['Name', s => oneLine(s.name, 'span')],
      ['Key', s => keyPreview(s.record), 'key wide'],
      ['Type', s => oneLine(s.record.type || none, 'span'), 'wide'],
      ['Value', s => valuePreview(s.record), 'wide'],
    ], schedules, s => s.name) : empty(key ? 'No pending schedule has that key' : 'No pending schedules'),
    (next || cursor) && h('footer', h('div.actions',
      button('‹ Earliest', () => goToPage(key), {off: !cursor}),
      button('Later ›', () => goToPage(key, next), {off: !next}))),
  ];

  return {
    show(query, signal) {
      draft.key = key = query.key ?? '';
      cursor = query.cursor ?? '';
      screen = watch(signal, () => call('GET', ['topics', topic, 'schedules'], {query: {key, cursor, limit: screenSchedules}, signal}));
    },
    changed() {}, // The list polls by itself, since setting a schedule adds no record.
    view: () => [
      form('filters', () => goToPage(draft.key),
        field('Key', textInput(draft, 'key', {type: 'search'})), h('div.actions', h('button.primary', 'Search'))),
      loaded(screen, 'the schedules', content),
    ],
  };
}
