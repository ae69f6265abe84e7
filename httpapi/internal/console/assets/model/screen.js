// Finds the screen of records that an address names, and its neighbours.
//
// Adjacent screens share a bound that only one of them includes, so paging neither skips
// nor repeats. There is no arithmetic on positions, because they jump after a restore.

import {call} from '../lib/api.js';
import {parseTime} from '../lib/time.js';
import {scan} from './scan.js';

/** @import {Query} from '../lib/api.js' */
/** @import {LogRecord, RecordPage} from './types.js' */

/**
 * Where a screen begins: downwards from `before` or `through`, or upwards from `after` or
 * `from`. `through` and `from` include their position. With none, it is the newest records.
 * @typedef {Partial<Record<'before' | 'through' | 'after' | 'from', string | number>>} Place
 */

/**
 * @typedef {object} Screen
 * @property {LogRecord[]} records Newest first.
 * @property {Place} [older] The next screen down, if there may be one.
 * @property {Place} [newer] The next screen up.
 * @property {number} [position] The position that was asked for.
 * @property {string} [time] The time that was asked for.
 */

const screenRecords = 50;

/** The screens of one topic, under one set of filters. */
export class Screens {
  #topic; #filters; #signal;

  /** @param {string} topic @param {Query} filters @param {AbortSignal} signal */
  constructor(topic, filters, signal) {
    this.#topic = topic;
    this.#filters = filters;
    this.#signal = signal;
  }

  /**
   * @param {Record<string, string>} query A {@link Place}, `from=oldest`, or `at` a position or a time `by` a clock.
   * @returns {Promise<Screen>}
   */
  async load({before, through, after, from, at, by}) {
    if (after || from) return this.#upwards(from === 'oldest' ? {} : {after, from});
    if (!at) return this.#downwards({before, through});
    if (/^\d[\d,]*$/.test(at)) {
      const position = at.replaceAll(',', '');
      return {...await this.#downwards({through: position}), position: Number(position)};
    }
    const time = parseTime(at, 'is neither a position nor a time'), first = await this.#seek(time, by);
    return {...first === undefined ? {records: [], older: {}} : await this.#upwards({from: first}), time};
  }

  /** @param {Place} place @returns {Promise<Screen>} */
  async #downwards(place) {
    const {records, resume} = await scan(this.#topic, toQuery(place), {...this.#filters, reverse: true}, screenRecords, this.#signal);
    const isNewest = !place.before && !place.through;
    const above = records.length ? {after: records[0].position} : {from: place.before, after: place.through};
    return {records, older: resume === undefined ? undefined : {before: resume}, newer: isNewest ? undefined : await this.#ifAny(above, false)};
  }

  /** @param {Place} place @returns {Promise<Screen>} */
  async #upwards(place) {
    const {records, resume} = await scan(this.#topic, toQuery(place), this.#filters, screenRecords, this.#signal);
    const isOldest = !place.after && !place.from;
    const below = records.length ? {before: records[0].position} : {before: place.from, through: place.after};
    return {records: records.toReversed(), newer: resume === undefined ? undefined : {after: resume}, older: isOldest ? undefined : await this.#ifAny(below, true)};
  }

  /** Returns the place, unless its screen is known to be empty. @param {Place} place @param {boolean} reverse */
  async #ifAny(place, reverse) {
    /** @type {RecordPage} */
    const page = await call('GET', ['topics', this.#topic, 'records'], {query: {...this.#filters, ...toQuery(place), reverse, limit: 1}, signal: this.#signal});
    return page.records.length || !page.caught_up ? place : undefined;
  }

  /** The position of the first record at or after a time. @param {string} time @param {string} [by] */
  async #seek(time, by) {
    const {consistency, partition} = this.#filters;
    /** @type {{partitions: {partition: number, position: number | null}[]}} */
    const {partitions} = await call('GET', ['topics', this.#topic, 'seek'], {query: {time, by, consistency}, signal: this.#signal});
    const found = partitions.flatMap(p => p.position !== null && p.partition === Number(partition ?? p.partition) ? [p.position] : []);
    return found.length ? Math.min(...found) : undefined;
  }
}

/** Converts a place to API parameters, whose bounds follow the direction of the read. @param {Place} place */
const toQuery = ({before, through, after, from}) => ({after: after ?? before, from: from ?? through});
