// Follows the newest records of a topic.
//
// It waits for a new record, and then reads backwards from the head to the newest one that it
// has. A stream would send every record, faster than a browser can show a busy topic. Reading
// backwards bounds the cost, and the list always runs up to the head without a gap.

import {asProblem, call} from '../lib/api.js';
import {redraw} from '../lib/dom.js';
import {interval} from '../lib/watch.js';
import {scan, screenBytes, sizeOf} from './scan.js';

/** @import {Problem, Query} from '../lib/api.js' */
/** @import {LogRecord, RecordPage, Topic} from './types.js' */

export const tailRecords = 200;
/** The least time between two reads, in milliseconds. */
const minReadInterval = 250;

export class Tail {
  /** Newest first. @type {LogRecord[] | undefined} */
  records;
  /** The frozen list that is shown while the user is reading. @type {LogRecord[] | undefined} */
  held;
  /** @type {Problem | undefined} */
  error;
  /** The page through which `records` is complete. Its cursor detects a topic that was deleted and created again. @type {RecordPage | undefined} */
  #lastPage;

  /** @param {string} topic @param {() => Query} filters @param {AbortSignal} signal */
  async run(topic, filters, signal) {
    while (!signal.aborted) {
      try {
        await this.#advance(topic, filters(), signal);
        this.error = undefined;
      } catch (error) {
        const problem = asProblem(error);
        if (problem.code === 'history_diverged' || problem.code === 'topic_not_found') this.records = this.held = undefined;
        // After lost history, start again from the records that are left.
        this.error = problem.code.startsWith('history_') ? undefined : problem;
        this.#lastPage = undefined;
      }
      redraw();
      if (this.error?.code === 'forbidden' || this.error?.code === 'invalid') return;
      await new Promise(wake => setTimeout(wake, this.error ? interval : minReadInterval));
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
    if (this.#lastPage) {
      const page = await read({cursor: this.#lastPage.cursor, live: true, wait: '4s'});
      if (!page.records.length && page.caught_up && !page.skipped) {
        this.#lastPage = page;
        return;
      }
    }
    const until = this.#lastPage?.next, headPage = await read({start: 'latest'});
    const {records, resume} = await scan(topic, {from: headPage.next}, {...filters, reverse: true, until}, tailRecords, signal);
    const kept = until !== undefined && resume === undefined ? this.records ?? [] : [];
    let bytesLeft = 2 * screenBytes;
    this.records = [...records.filter(r => r.position !== kept[0]?.position), ...kept]
      .slice(0, tailRecords).filter((r, i) => (bytesLeft -= sizeOf(r)) >= 0 || i === 0);
    this.#lastPage = headPage;
  }
}
