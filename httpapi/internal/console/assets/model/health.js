// Decides what needs an operator's attention.

import {consumerAddress} from '../lib/address.js';
import {age, bytes, count, plural, seconds} from '../lib/format.js';
import {backlog, consumerName, haltCause, ownerCount, rebuildUnderWay} from './report.js';

/** @import {Archive, Cluster, Member, Report, Token} from './types.js' */
/** @import {Store} from './store.js' */
/** @typedef {{tone: 'bad' | 'warn', subject: string, text: string, detail?: string, href?: string}} Finding */

// These are the thresholds of the alerts in deploy/prometheus.
const farBehindSeconds = 900, farBehindEntries = 5000, archiveBehindSeconds = 60;
/** A token gets a warning in the last quarter of its life, but at most this long before it expires. */
const expiryWarning = 7 * 86_400_000;

/** @type {Record<string, string>} */
export const stallCauses = {no_worker: 'no worker takes them', max_in_flight: 'as many are in flight as max_in_flight allows'};

/** @param {Store} store @returns {Finding[]} The worst first. */
export function findings(store) {
  if (store.down) return [{tone: 'bad', subject: store.cluster.data?.name ?? 'This node', text: 'is not answering, so nothing else is known'}];
  const all = [
    ...clusterFindings(store.cluster.data, store.status.data?.problem),
    ...(store.members ?? []).map(memberFinding),
    ...(store.consumers.data ?? []).flatMap(consumerFindings),
    ...archiveFindings(store.archive.data),
    ...tokenFindings(store.tokens?.data ?? []),
  ].filter(finding => finding !== undefined);
  return [...all.filter(f => f.tone === 'bad'), ...all.filter(f => f.tone === 'warn')];
}

/** @param {Cluster | undefined} cluster @param {string} [detail] @returns {Finding[]} */
function clusterFindings(cluster, detail) {
  if (!cluster || cluster.leader) return [];
  const text = cluster.cluster_id ? 'knows no leader, so it takes no writes' : 'is not in a cluster yet';
  return [{tone: 'bad', subject: cluster.name, text, detail}];
}

/** @param {Member} member @returns {Finding | undefined} */
function memberFinding({name: subject, reachable, error, low_disk, disk_free_bytes = 0, snapshot, lag = 0}) {
  if (!reachable) return {tone: 'bad', subject, text: 'cannot be reached', detail: error};
  if (low_disk) return {tone: 'bad', subject, text: `has only ${bytes(disk_free_bytes)} of disk left, so appends are refused`};
  if (snapshot) return {tone: 'warn', subject, text: 'is catching up from a snapshot'};
  if (lag > farBehindEntries) return {tone: 'warn', subject, text: `is ${count(lag)} entries behind`};
  return undefined;
}

/** @param {Archive | undefined} archive @returns {Finding[]} */
function archiveFindings(archive) {
  if (!archive?.url) return [];
  const subject = 'The archive', lag = seconds(archive.lag);
  /** @type {Finding[]} */
  const list = [];
  if (lag > archiveBehindSeconds) list.push({tone: 'warn', subject, text: `is ${age(lag)} behind`, detail: archive.error});
  else if (archive.error) list.push({tone: 'warn', subject, text: 'cannot be updated', detail: archive.error});
  if (archive.ranges.length > 1) list.push({tone: 'warn', subject, text: 'has a gap, which cannot be restored'});
  return list;
}

/** @param {Token[]} tokens @returns {(Finding | undefined)[]} */
function tokenFindings(tokens) {
  return tokens.map(({name, created, expires, suspended}) => {
    const subject = `Token ${name}`, end = expires ? Date.parse(expires) : Infinity, left = end - Date.now();
    if (left <= 0) return undefined;
    if (suspended) return {tone: 'warn', subject, text: 'is refused since a restore, until you confirm or revoke it', detail: `logd token confirm ${name}`};
    if (left < Math.min(expiryWarning, (end - Date.parse(created)) / 4)) return {tone: 'warn', subject, text: `expires in ${age(left / 1000)}`};
    return undefined;
  });
}

/** Everything that is wrong with a consumer, the worst first. @param {Report} report @returns {Finding[]} */
export function consumerFindings(report) {
  const {halt, queue, state, last_error, superseded} = report, {pending, behind} = backlog(report);
  /** @type {Finding[]} */
  const list = [];
  /** @param {Finding['tone']} tone @param {string} text @param {string} [detail] */
  const add = (tone, text, detail) => list.push({tone, subject: consumerName(report), href: consumerAddress(report), text, detail});
  const stopped = halt || state === 'PAUSED';

  if (halt) add('bad', `halted because ${haltCause(halt)}`, halt.error);
  if (superseded?.command) add('bad', `has only instances of version ${superseded.version}, and none of version ${report.settings.version}`, superseded.command);
  if (state === 'PAUSED') add('warn', `is paused${report.paused_by_restore ? ' by a restore' : ''}${pending ? `, with ${plural(pending, 'record')} pending` : ''}`);
  if (queue?.dead_letters) add('warn', `has ${plural(queue.dead_letters, 'dead letter')}`);
  if (report.rebuild?.incomplete) add('warn', 'is being rebuilt in place, so readers see incomplete read models');
  else if (stopped && rebuildUnderWay(report)) add('warn', 'has an unfinished rebuild');
  if (stopped || superseded?.command) return list;
  const waiting = `has ${pending === null ? 'records' : plural(pending, 'record')} pending`;
  if (queue?.stalled) add('warn', `${waiting}, and ${stallCauses[queue.stalled] ?? queue.stalled}`);
  else if (!queue && pending && !ownerCount(report)) add('warn', `${waiting}, and no instance`);
  else if (state === 'RUNNING' && behind && behind > farBehindSeconds) add('warn', `is ${age(behind)} behind`);
  if (last_error && !queue?.dead_letters) add('warn', 'is retrying after a failure', last_error);
  return list;
}
