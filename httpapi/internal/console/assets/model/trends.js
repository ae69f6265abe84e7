// Remembers each consumer's backlog while the console is open. A node keeps no history.

import {interval} from '../lib/watch.js';
import {backlog, consumerName} from './report.js';

/** @import {Backlog} from './report.js' */
/** @import {ConsumerKey, Report} from './types.js' */
/** @typedef {Backlog & {at: number}} Sample */

/** How far back a trend goes, in milliseconds. */
export const trendSpan = 15 * 60_000;
/** Bounds the samples of all consumers together. */
const maxSamples = 200_000;

export class Trends {
  /** @type {Map<string, Sample[]>} */
  #samples = new Map();

  /** Takes a sample of each consumer, and forgets those that are gone. @param {Report[]} reports */
  observe(reports) {
    const at = Date.now(), perConsumer = Math.floor(maxSamples / reports.length);
    this.#samples = new Map(reports.map(report => [consumerName(report), this.through(report, at).slice(-perConsumer)]));
  }

  /**
   * A consumer's samples, ending with a report. The report replaces a sample taken just before it.
   * @param {Report} report @param {number} at When the report arrived.
   * @returns {Sample[]}
   */
  through(report, at) {
    return [...this.of(report).filter(s => at - s.at < trendSpan && at - s.at > interval / 10), {at, ...backlog(report)}];
  }

  /** @param {ConsumerKey} key @returns {Sample[]} Oldest first. */
  of(key) {
    return this.#samples.get(consumerName(key)) ?? [];
  }
}
