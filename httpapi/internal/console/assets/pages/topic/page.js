// One topic: its figures, three ways to look at its records, and its schedules.

import {consumerAddress, topicAddress} from '../../lib/address.js';
import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {bytes, count, none, seconds} from '../../lib/format.js';
import {abortSequence, watch} from '../../lib/watch.js';
import {consumerName} from '../../model/report.js';
import {badge, commas, loaded, pageHeader, stats} from '../../parts/widgets.js';
import {browsePane} from './browse.js';
import {filtersOf} from './filters.js';
import {keysPane} from './keys.js';
import {schedulesPane} from './schedules.js';
import {tailPane} from './tail.js';

/** @import {View} from '../../lib/dom.js' */
/** @import {Watched} from '../../lib/watch.js' */
/** @import {Topic} from '../../model/types.js' */
/** @import {Store} from '../../model/store.js' */
/** @import {Page} from '../index.js' */

/**
 * @typedef {object} Pane
 * @property {(query: Record<string, string>, signal: AbortSignal) => void} show Begins to load what the address asks for.
 * @property {(topic: Topic) => void} changed Is called when records have been added or removed.
 * @property {() => View} view
 */

/** Says what a topic keeps. @param {Topic} topic */
export function retentionLabel({kind, retention: {max_age, max_bytes, until_consumed} = {}}) {
  if (kind === 'read-model') return 'Each key’s latest';
  const limits = [max_age && seconds(max_age) && `for ${max_age}`, max_bytes && `up to ${bytes(max_bytes)}`, until_consumed && 'until consumed'].filter(Boolean);
  return limits.length ? `Events ${limits.join(', ')}` : 'Every event';
}

/** @param {string} name @param {Store} store @param {AbortSignal} signal @returns {Page} */
export function topicPage(name, store, signal) {
  const tabs = [
    {id: '', label: 'Records', pane: browsePane(name, store)},
    {id: 'keys', label: 'Current keys', pane: keysPane(name, store)},
    {id: 'live', label: 'Live tail', pane: tailPane(name, store)},
    {id: 'schedules', label: 'Schedules', pane: schedulesPane(name)},
  ];
  const nextPane = abortSequence(signal);
  let tab = tabs[0], filters = {}, stamp = '';
  /** @type {Watched<Topic>} */
  const topic = watch(signal, async () => {
    const last = stamp;
    stamp = ''; // If this poll fails, treat the topic as changed after the next one.
    /** @type {Topic} */
    const now = await call('GET', ['topics', name], {signal});
    stamp = [now.high_water_mark, now.oldest, now.records].join();
    if (stamp !== last) tab.pane.changed(now);
    return now;
  });

  return {
    title: name,
    show(query) {
      tab = tabs.find(({id}) => id === query.view) ?? tabs[0];
      filters = filtersOf(query);
      tab.pane.show(query, nextPane());
    },
    view() {
      const {data, error} = topic;
      return [
        pageHeader(name, {parent: ['Topics', '#/topics'], badges: data && badge('plain', data.kind), about: data && about(data)}),
        // Records can be read without a leader, though these figures cannot.
        data && figures(data),
        error && !error.retryable ? h('section.card', loaded(topic, 'this topic', () => undefined)) : [
          h('nav.tabs', {'aria-label': 'Views'}, tabs.map(t => (t === tab || hasView(data, t.id)) &&
            h('a', {href: topicAddress(name, {view: t.id, ...filters}), 'aria-current': t === tab ? 'page' : undefined}, t.label))),
          h('section.card', {key: tab.label, 'aria-label': tab.label}, tab.pane.view()),
        ],
      ];
    },
  };
}

/** @param {Topic | undefined} topic @param {string} id */
const hasView = (topic, id) => ({keys: topic?.kind === 'read-model', schedules: Boolean(topic?.schedules)})[id] ?? true;

/** Says which records move to the archive, if any. @param {Topic} topic */
function localLabel({retention: {local_max_age, local_max_bytes} = {}}) {
  const limits = [local_max_age && `older than ${local_max_age}`, local_max_bytes && `beyond ${bytes(local_max_bytes)}`].filter(Boolean);
  return limits.length > 0 && ` Records ${limits.join(' or ')} move to the archive.`;
}

/** @param {Topic} topic */
function about(topic) {
  const {projection, saga, slowest_consumers: readers} = topic;
  const links = (/** @type {{type: string, name: string}[]} */ keys) => commas(keys.map(key => h('a', {href: consumerAddress(key)}, consumerName(key))));
  return [
    `Keeps ${retentionLabel(topic).replace(/^./, c => c.toLowerCase())}.`,
    localLabel(topic),
    projection && [' Written by ', links([{type: 'projection', name: projection}]), '.'],
    saga && [' Written by ', links([{type: 'saga', name: saga}]), '.'],
    readers.length > 0 && [' Its readers include ', links(readers.toSorted((a, b) => a.name.localeCompare(b.name))), '.'],
  ];
}

/** @param {Topic} topic */
const figures = topic => stats(
  ['Records', count(topic.records)],
  topic.keys !== null && ['Keys', count(topic.keys)],
  topic.schedules !== undefined && ['Pending schedules', count(topic.schedules.pending)],
  ['Size', bytes(topic.bytes)],
  topic.cold !== undefined && ['Only in the archive', bytes(topic.cold.bytes)],
  ['Partitions', count(topic.partitions)],
  ['Oldest position', topic.oldest ? count(topic.oldest) : none],
  ['High-water mark', count(topic.high_water_mark)]);
