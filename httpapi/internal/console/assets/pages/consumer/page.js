// One consumer or queue.

import {topicAddress} from '../../lib/address.js';
import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {age, count, timestamp, none, plural, seconds} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {stallCauses} from '../../model/health.js';
import {backlog, consumerName, consumerPath, ownerCount, partitionsOf} from '../../model/report.js';
import {LagChart} from '../../parts/chart.js';
import {Listing} from '../../parts/table.js';
import {badge, card, commas, facts, loaded, notice, pageHeader, stateBadge, stats} from '../../parts/widgets.js';
import {Controls} from './controls.js';
import {deadLettersCard} from './dead-letters.js';
import {haltPanel} from './halt.js';
import {ownersCard} from './owners.js';
import {askToRebuild} from './rebuild.js';
import {rebuildCard, supersededNotice} from './rebuilding.js';
import {askToReset} from './reset.js';
import {undeliveredCards} from './undelivered.js';

/** @import {Watched} from '../../lib/watch.js' */
/** @import {ConsumerKey, Report} from '../../model/types.js' */
/** @import {Store} from '../../model/store.js' */
/** @import {Page} from '../index.js' */

/** @param {ConsumerKey} key @param {Store} store @param {AbortSignal} signal @returns {Page} */
export function consumerPage(key, store, signal) {
  const isQueue = key.type === 'queue';
  /** @type {Watched<Report>} */
  const report = watch(signal, () => call('GET', consumerPath(key), {signal}));
  const controls = new Controls(key, store, report.refresh);
  const chart = new LagChart(), partitions = new Listing();
  const halt = haltPanel(controls, signal), undelivered = undeliveredCards(key, signal);
  const work = isQueue ? deadLettersCard(controls, signal) : ownersCard(signal);

  /** @param {Report} r */
  const actions = r => [
    controls.mayManage(r) && !r.kafka && (r.state === 'PAUSED' ? controls.button('Resume', 'resume', 'Resumed', 'primary') : controls.button('Pause', 'pause', 'Paused')),
    controls.mayReset(r) && h('button', {onclick: () => askToReset(r, controls)}, 'Reset…'),
    controls.mayManage(r) && r.type === 'projection' && h('button', {onclick: () => askToRebuild(r, controls)}, 'Rebuild…'),
  ];

  return {
    title: consumerName(key),
    view: () => [
      pageHeader(key.name, {
        parent: isQueue ? ['Queues', '#/queues'] : ['Consumers', '#/consumers'],
        badges: [badge('plain', key.type), report.data && stateBadge(report.data.state)],
        about: report.data && about(report.data),
        actions: report.data && actions(report.data),
      }),
      loaded(report, `this ${isQueue ? 'queue' : 'consumer'}`, r => [
        controls.rightsNotice(r),
        r.paused_by_restore && notice('warn', 'A restore paused it, since it may already have acted on records that it will now get again.'),
        halt(r),
        supersededNotice(r),
        rebuildCard(r),
        r.queue?.stalled && notice('warn', `Jobs are ready, and ${stallCauses[r.queue.stalled] ?? r.queue.stalled}.`),
        !r.halt && r.last_error && notice('warn', h('strong', 'The latest failure: '), h('code', r.last_error)),
        figures(r),
        h('div', {class: isQueue ? 'stack' : 'pair'}, chart.view(store.trends.through(r, report.at)), work(r)),
        undelivered(r),
        card('Partitions', undefined, partitionTable(r, partitions)),
        !r.kafka && card('Settings', undefined, h('div.settings', facts(Object.entries(r.settings).map(([name, value]) => [name, h('code', formatSetting(value))])))),
      ]),
    ],
  };
}

/** @param {Report} report */
function about({settings: {topics, tables = [], version}, rebuild, kafka}) {
  const links = (/** @type {string[]} */ names) => commas(names.map(name => h('a', {href: topicAddress(name)}, name)));
  return [kafka ? ['Group ', h('code', kafka.id), ` has ${plural(kafka.members, 'member')} (${kafka.state}, generation ${kafka.generation}).`] : `Version ${version}.`,
    topics.length > 0 && [' Reads ', links(topics), tables.length > 0 && [', and writes ', links(tables)], '.'],
    rebuild?.finished && ` Its rebuild ended at ${timestamp(rebuild.finished).slice(0, -4)} UTC.`];
}

/** @param {Report} report */
function figures(report) {
  const {pending, lag, behind} = backlog(report), {queue, undelivered} = report;
  const all = partitionsOf(report);
  return stats(
    ['Pending', count(pending), 'records left'],
    ['Behind', age(behind), 'the oldest one’s age'],
    queue ? ['In flight', count(queue.in_flight), 'with a worker'] : ['Lag', count(lag), 'positions'],
    queue ? ['Waiting', count(queue.waiting), 'for another turn'] :
      ['Partitions owned', `${all.filter(p => p.state === 'OWNED').length} of ${all.length}`, `by ${plural(ownerCount(report), 'instance')}`],
    queue ? ['Dead letters', count(queue.dead_letters), 'set aside'] : ['Undelivered', count(undelivered.poison + undelivered.gap + undelivered.reset), 'skipped, missing or reset past']);
}

/** @param {Report} report @param {Listing} listing */
const partitionTable = (report, listing) => listing.table([
  report.topics.length > 1 && ['Topic', p => p.topic],
  ['Partition', p => p.partition],
  !report.queue && ['Lease', p => stateBadge(p.state ?? 'UNCLAIMED')],
  !report.queue && ['Instance', p => p.instance ? h('code', p.instance) : none, 'wide'],
  !report.queue && ['Epoch', p => p.epoch ?? none, 'number wide'],
  ['Checkpoint', p => p.checkpoint, 'number wide'],
  ['Lag', p => count(p.lag), 'number wide'],
  ['Pending', p => count(p.pending), 'number'],
  ['Behind', p => p.behind === null ? none : age(seconds(p.behind)), 'number'],
], partitionsOf(report), p => `${p.topic}/${p.partition}`);

/** @param {unknown} setting @returns {string} */
function formatSetting(setting) {
  if (Array.isArray(setting)) return setting.join(', ') || none;
  if (setting && typeof setting === 'object') return Object.entries(setting).map(pair => pair.join(' ')).join(', ');
  return String(setting);
}
