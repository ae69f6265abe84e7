// Figures derived from a consumer's report.

import {seconds} from '../lib/format.js';

/** @import {ConsumerKey, Halt, Report} from './types.js' */
/** @typedef {{pending: number | null, lag: number | null, behind: number | null}} Backlog `behind` is in seconds. */

/** @param {ConsumerKey} key */
export const consumerName = key => `${key.type}/${key.name}`;

/** The API's path of a consumer. @param {ConsumerKey} key @param {...string} rest */
export const consumerPath = (key, ...rest) => ['consumers', key.type, key.name, ...rest];

/** Every partition of every topic. @param {Report} report */
export const partitionsOf = report => report.topics.flatMap(({topic, partitions}) => partitions.map(p => ({...p, topic})));

/** The number of instances that own a partition. @param {Report} report */
export const ownerCount = report => new Set(partitionsOf(report).filter(p => p.state === 'OWNED').map(p => p.instance)).size;

/** A rebuild is under way until it has finished, also while it is paused or halted. @param {Report} report */
export const rebuildUnderWay = ({rebuild}) => rebuild?.finished ? undefined : rebuild;

/** Labels a type of record that had no handler. @param {string} type */
export const typeLabel = type => type === '' ? 'no type' : type === '*' ? 'other types' : type;

/**
 * Totals the partitions. A figure that is unknown for one is unknown for the whole.
 * @param {Report} report
 * @returns {Backlog}
 */
export function backlog(report) {
  const all = partitionsOf(report);
  /** @param {(number | null)[]} figures @param {(a: number, b: number) => number} join */
  const total = (figures, join) => figures.reduce((a, b) => a === null || b === null ? null : join(a, b), 0);
  return {
    pending: total(all.map(p => p.pending), (a, b) => a + b),
    lag: total(all.map(p => p.lag), Math.max),
    behind: total(all.map(p => p.behind === null ? null : seconds(p.behind)), Math.max),
  };
}

/** Why a consumer halted, to follow "It halted because". @param {Halt} halt */
export const haltCause = ({reason}) => haltCauses[reason] ?? reason;

/** @type {Record<string, string>} */
const haltCauses = {
  poison: 'a record keeps failing',
  gap: 'records that it needed are gone',
  diverged: 'its database belongs to another history',
  no_checkpoint: 'it has no starting point',
  dead_letters: 'it has too many dead letters',
};
