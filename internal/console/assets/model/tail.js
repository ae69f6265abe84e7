// Follows the newest records of a topic.
//
// It waits for anything new, and then reads backwards from the head to what it has.
// A stream would send every record, and a busy topic is faster than a browser. This
// way the cost is bounded, and the list is always an unbroken run up to the head.

import {asProblem, call} from '../lib/api.js';
import {redraw} from '../lib/dom.js';
import {interval} from '../lib/watch.js';
import {scan, screenBytes, sizeOf} from './scan.js';

/** @import {Problem, Query} from '../lib/api.js' */
/** @import {LogRecord, RecordPage} from './types.js' */

export const tailRecords = 200;
/** Milliseconds between two reads, at least. */
const pace = 250;

export class Tail {
  /** Newest first. @type {LogRecord[] | undefined} */
  records;
  /** @type {Problem | undefined} */
  error;
  /** The position through which `records` is complete. @type {number | undefined} */
  #through;

  /** @param {string} topic @param {() => Query} filters @param {AbortSignal} signal */
  async run(topic, filters, signal) {
    while (!signal.aborted) {
      try {
        await this.#advance(topic, filters(), signal);
        this.error = undefined;
      } catch (error) {
        // Retention may overtake the tail, which then begins again with what is left.
        this.error = asProblem(error).code === 'history_missing' ? undefined : asProblem(error);
        this.#through = undefined;
      }
      redraw();
      if (this.error?.code === 'forbidden' || this.error?.code === 'invalid') return;
      await new Promise(wake => setTimeout(wake, this.error ? interval : pace));
    }
  }

  /** @param {string} topic @param {Query} filters @param {AbortSignal} signal */
  async #advance(topic, filters, signal) {
    const through = this.#through;
    if (through !== undefined) {
      /** @type {RecordPage} */
      const page = await call('GET', ['topics', topic, 'records'], {query: {...filters, after: through, limit: 1, live: true, wait: '4s'}, signal});
      if (!page.records.length && page.caught_up && !page.skipped) {
        this.#through = page.next;
        return;
      }
    }
    const until = through === undefined ? undefined : through + 1;
    const {records, resume, head} = await scan(topic, {}, {...filters, reverse: true, until}, tailRecords, signal);
    const joined = through !== undefined && resume === undefined;
    let room = 2 * screenBytes;
    this.records = [...records, ...joined ? this.records ?? [] : []].slice(0, tailRecords).filter((r, i) => (room -= sizeOf(r)) >= 0 || i === 0);
    this.#through = head;
  }
}
