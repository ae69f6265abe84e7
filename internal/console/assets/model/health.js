// Decides what needs an operator's attention.

import {consumerAddress} from '../lib/address.js';
import {age, bytes, count, plural} from '../lib/format.js';
import {backlog, consumerName, haltCauses, ownerCount} from './report.js';

/** @import {Cluster, Member, Report} from './types.js' */
/** @import {World} from './world.js' */
/** @typedef {{tone: 'bad' | 'warn', subject: string, text: string, detail?: string, href?: string}} Finding */

// These are the thresholds of the alerts in deploy/prometheus.
const farBehindSeconds = 900, farBehindEntries = 5000;

/** @param {World} world @returns {Finding[]} The worst first. */
export function findings(world) {
  const all = [
    ...clusterFindings(world.cluster.data, world.status.data?.problem),
    ...(world.status.data?.members ?? []).map(memberFinding),
    ...(world.consumers.data ?? []).map(consumerFinding),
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

/** The worst that can be said of a consumer, if anything. @param {Report} report @returns {Finding | undefined} */
export function consumerFinding(report) {
  const {halt, queue, state} = report, {pending, behind} = backlog(report);
  const about = {subject: consumerName(report), href: consumerAddress(report)};
  if (halt) return {...about, tone: 'bad', text: `halted because ${haltCauses[halt.reason] ?? halt.reason}`, detail: halt.error};
  if (queue?.dead_letters) return {...about, tone: 'warn', text: `has ${plural(queue.dead_letters, 'dead letter')}`};
  if (state === 'PAUSED') return {...about, tone: 'warn', text: `is paused${pending ? `, with ${plural(pending, 'record')} pending` : ''}`};
  if (report.last_error) return {...about, tone: 'warn', text: 'is retrying after a failure', detail: report.last_error};
  if (!queue && pending && !ownerCount(report)) return {...about, tone: 'warn', text: `has ${plural(pending, 'record')} pending, and no instance`};
  if (state === 'RUNNING' && behind && behind > farBehindSeconds) return {...about, tone: 'warn', text: `is ${age(behind)} behind`};
  return undefined;
}
