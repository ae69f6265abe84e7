// Fills one screen with records. A page of the API may be short, or empty, and still advance.

import {call} from '../lib/api.js';

/** @import {Query} from '../lib/api.js' */
/** @import {LogRecord, RecordPage} from './types.js' */

/** A screen is full at about this size, however few records that is. */
export const screenBytes = 2 << 20;
/** A filter by type scans, so a search stops after this many pages, and reports how far it got. */
const maxPages = 20;

/** Roughly the memory that a record takes. @param {LogRecord} record */
export const sizeOf = record => (record.value ?? record.value_base64 ?? '').length;

/**
 * @typedef {object} Scan
 * @property {LogRecord[]} records In the order of reading.
 * @property {number} [resume] The `after` that continues in that direction, unless nothing is left.
 */

/**
 * @param {string} topic
 * @param {Query} start Where to begin.
 * @param {Query} selection The direction, the filters and any end.
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Scan>}
 */
export async function scan(topic, start, selection, limit, signal) {
  /** @type {LogRecord[]} */
  const records = [];
  for (let pages = 1; ; pages++) {
    // One record more than is wanted shows whether there is another screen.
    const query = {...start, ...selection, limit: limit + 1 - records.length, max_bytes: screenBytes};
    /** @type {RecordPage} */
    const page = await call('GET', ['topics', topic, 'records'], {query, signal});
    records.push(...page.records);
    if (records.length > limit) return {records: records.slice(0, limit), resume: records[limit - 1].position};
    if (page.caught_up) return {records};
    if (pages === maxPages || records.reduce((sum, r) => sum + sizeOf(r), 0) > screenBytes / 2) return {records, resume: page.next};
    start = {cursor: page.cursor};
  }
}
