// The cluster's health: what needs attention, the members, and the instances.

import {consumerAddress} from '../lib/address.js';
import {call, hasToken} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {bytes, clip, count, none, plural} from '../lib/format.js';
import {watch} from '../lib/watch.js';
import {findings} from '../model/health.js';
import {backlog, consumerName} from '../model/report.js';
import {Listing, table} from '../parts/table.js';
import {badge, card, command, commas, empty, loaded, pageHeader, stats} from '../parts/widgets.js';
import {archiveCard} from './archive.js';

/** @import {Watched} from '../lib/watch.js' */
/** @import {Cluster, Instance, Member} from '../model/types.js' */
/** @import {Store} from '../model/store.js' */
/** @import {Page} from './index.js' */

const maxFindings = 20;

/** @param {Store} store @param {AbortSignal} signal @returns {Page} */
export function overviewPage(store, signal) {
  /** @type {Watched<Instance[]>} */
  const instances = watch(signal, async () => (await call('GET', ['instances'], {signal})).instances);
  const listing = new Listing();
  return {
    title: 'Overview',
    view: () => [
      pageHeader('Overview', {about: store.cluster.data?.cluster_id && ['Cluster ', h('code', store.cluster.data.cluster_id)]}),
      loaded(store.cluster, 'the cluster', cluster => [
        healthCard(store),
        cluster.head === 0 && cluster.leader && !store.down && firstSteps(),
        figures(store, cluster),
        card('Members', undefined, members(store, cluster),
          store.status.error?.code === 'forbidden' && h('footer.muted', 'Their health and disks need a token with the monitor right.')),
        store.archive.data?.url ? archiveCard(store.archive.data) : undefined,
        card('Instances', undefined, loaded(instances, 'the instances', list => !list.length ?
          empty('No instance is running', 'A process shows here once it runs a consumer.') :
          listing.table([
            ['Instance', i => h('code', i.instance)],
            ['Host', i => i.host || none, 'wide'],
            ['Runs', i => commas(i.consumers.map(key => h('a', {href: consumerAddress(key)}, consumerName(key)))), 'prose'],
          ], list, i => i.instance))),
      ]),
    ],
  };
}

/** Reports health only for the parts that could be loaded. @param {Store} store */
function healthCard(store) {
  const list = findings(store);
  const parts = /** @type {const} */ ([['the members', store.status], ['the consumers', store.consumers]]);
  const unknown = parts.filter(([, {data, error}]) => !data || error).map(([name]) => name).join(' and ');
  const forbidden = parts.every(([, {data, error}]) => error ? error.code === 'forbidden' : data);
  const [tone, headline] = store.cluster.error && !store.down ? ['plain', 'The cluster’s health is unknown'] :
    list.length ? [list[0].tone, `${plural(list.length, 'thing')} ${list.length === 1 ? 'needs' : 'need'} attention`] :
    unknown ? ['plain', 'The cluster has a leader'] : ['good', 'All is well'];
  return h('section.card.verdict', {class: tone, 'aria-label': 'Health'},
    h('header', h('h2', headline), h('span.muted',
      unknown ? `The health of ${unknown} is ${forbidden ? 'hidden from your token' : 'not known just now'}.` :
      tone === 'good' && `Every member answers, and no consumer ${hasToken() ? 'that your token covers ' : ''}is halted, paused, failing or far behind.`)),
    list.length > 0 && h('ul', list.slice(0, maxFindings).map(({tone, subject, text, detail, href}) => h('li.row', {key: `${subject} ${tone} ${text.replace(/\d.*?( |$)/g, '')}`},
      badge(tone, tone === 'bad' ? 'Fault' : 'Warning'),
      h('div', href ? h('a', {href}, subject) : h('strong', subject), ` ${text}`, detail && h('p', h('code', clip(detail, 400))))))),
    list.length > maxFindings && h('footer.muted', `And ${count(list.length - maxFindings)} more.`));
}

const firstSteps = () => card('First steps', h('span.muted', 'Nothing has been appended yet'), h('ol.steps',
  h('li', 'Create a topic: ', command('topic create orders')),
  h('li', 'Append a file of JSON or CSV to it: ', command('append orders FILE')),
  h('li', 'Find the records under ', h('a', {href: '#/topics'}, 'the topics'), '.')));

/** @param {Store} store @param {Cluster} cluster */
function figures({members, down, consumers, rate}, cluster) {
  const reports = consumers.error ? undefined : consumers.data;
  const pending = reports?.map(r => backlog(r).pending).reduce((a, b) => a === null || b === null ? null : a + b, 0);
  return stats(
    down ? ['Leader', 'Unknown'] : ['Leader', cluster.leader || 'None', `as ${cluster.name} sees it`],
    members ? ['Members', `${members.filter(m => m.reachable).length} of ${members.length}`, 'are answering'] : ['Members', count(cluster.members.length)],
    ['Head', count(cluster.head), 'the last position'],
    ['Appends', count(down ? undefined : rate), 'records a second'],
    ['Pending', count(pending), reports && `over ${plural(reports.length, 'consumer')}`]);
}

/** @param {Store} store @param {Cluster} cluster */
function members({members: known, down}, {members, leader, name}) {
  return table([
    ['Name', m => [h('strong', m.name), m.name === name && h('span.muted.wide', ' this node')]],
    !down && ['Role', m => m.name === leader ? badge('info', 'Leader') : m.voter ? 'Voter' : 'No vote yet'],
    down && ['Health', m => m.name === name ? badge('bad', 'Not answering') : 'Unknown'],
    Boolean(known) && ['Health', memberHealth],
    ['Peer address', m => m.address ? h('code', m.address) : none, 'wide'],
    Boolean(known) && ['Entries behind', m => m.reachable ? count(m.lag) : none, 'number wide'],
    Boolean(known) && ['Disk', disk],
  ], known ?? members, m => m.id);
}

/** @param {Member} member */
function memberHealth({reachable, low_disk, snapshot}) {
  if (!reachable) return badge('bad', 'Unreachable');
  if (snapshot) return badge('warn', `Snapshot: ${bytes(snapshot.received_bytes)} of ${bytes(snapshot.total_bytes)}`);
  return low_disk ? badge('bad', 'Low on disk') : badge('good', 'Up');
}

/** @param {Member} member */
function disk({disk_free_bytes: free = 0, disk_total_bytes: total, low_disk}) {
  if (!total) return none;
  return [h('span.gauge.wide', {class: low_disk && 'bad', '--full': `${100 - free / total * 100}%`}), `${bytes(free)} free`];
}
