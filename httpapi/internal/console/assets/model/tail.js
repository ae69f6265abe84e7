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
/** @import {LogRecord, RecordPage, Topic} from './types.js' */

export const tailRecords = 200;
/** Milliseconds between two reads, at least. */
const pace = 250;

export class Tail {
  /** Newest first. @type {LogRecord[] | undefined} */
  records;
  /** What stays in sight while the user is reading. @type {LogRecord[] | undefined} */
  held;
  /** @type {Problem | undefined} */
  error;
  /** The page through which `records` is complete. Its cursor notices a topic that was made anew. @type {RecordPage | undefined} */
  #mark;

  /** @param {string} topic @param {() => Query} filters @param {AbortSignal} signal */
  async run(topic, filters, signal) {
    while (!signal.aborted) {
      try {
        await this.#advance(topic, filters(), signal);
        this.error = undefined;
      } catch (error) {
        const problem = asProblem(error);
        if (problem.code === 'history_diverged' || problem.code === 'topic_not_found') this.records = this.held = undefined;
        // The tail begins again with what there is.
        this.error = problem.code.startsWith('history_') ? undefined : problem;
        this.#mark = undefined;
      }
      redraw();
      if (this.error?.code === 'forbidden' || this.error?.code === 'invalid') return;
      await new Promise(wake => setTimeout(wake, this.error ? interval : pace));
    }
  }

  /** Forgets the records that the topic no longer holds. @param {Topic} topic */
  dropRemoved({oldest, high_water_mark}) {
    const isHeld = (/** @type {LogRecord} */ r) => oldest ? r.position >= oldest : r.position > high_water_mark;
    this.records = this.records?.filter(isHeld);
    this.held = this.held?.filter(isHeld);
  }

  /** @param {string} topic @param {Query} filters @param {AbortSignal} signal */
  async #advance(topic, filters, signal) {
    /** @param {Query} query @returns {Promise<RecordPage>} */
    const read = query => call('GET', ['topics', topic, 'records'], {query: {...filters, ...query, limit: 1}, signal});
    if (this.#mark) {
      const page = await read({cursor: this.#mark.cursor, live: true, wait: '4s'});
      if (!page.records.length && page.caught_up && !page.skipped) {
        this.#mark = page;
        return;
      }
    }
    const until = this.#mark?.next, mark = await read({start: 'latest'});
    const {records, resume} = await scan(topic, {from: mark.next}, {...filters, reverse: true, until}, tailRecords, signal);
    const kept = until !== undefined && resume === undefined ? this.records ?? [] : [];
    let room = 2 * screenBytes;
    this.records = [...records.filter(r => r.position !== kept[0]?.position), ...kept]
      .slice(0, tailRecords).filter((r, i) => (room -= sizeOf(r)) >= 0 || i === 0);
    this.#mark = mark;
  }
}
