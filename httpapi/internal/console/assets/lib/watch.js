// Polls the API for as long as something shows the reply.

import {asProblem} from './api.js';
import {redraw} from './dom.js';

/** @import {Problem} from './api.js' */

/**
 * @template T
 * @typedef {object} Watched
 * @property {T} [data] The last reply. It is kept through a retryable failure.
 * @property {Problem} [error] Why the last attempt failed.
 * @property {number} at When `data` arrived.
 * @property {() => Promise<void>} refresh Requests now, and ignores the reply to any request in flight.
 * @property {() => void} refreshSoon Requests again, after any request in flight has been answered.
 */

/** Milliseconds between two requests. */
export const interval = 2000;
/** A slow request is repeated less often, with at most this interval. */
const longestInterval = 30_000;

/**
 * @template T
 * @param {AbortSignal} signal Ends the watch.
 * @param {() => Promise<T>} load
 * @param {{once?: boolean, every?: number, onData?: (data: T) => void}} [options] `once` stops at the first reply.
 * @returns {Watched<T>}
 */
export function watch(signal, load, {once = false, every = interval, onData} = {}) {
  let timer = 0, latestRequest = 0, inFlight = false, again = false;
  /** @type {Watched<T>} */
  const watched = {at: 0, refresh, refreshSoon};

  function refreshSoon() {
    if (inFlight) again = true;
    else refresh();
  }

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const request = ++latestRequest, began = Date.now();
    inFlight = true;
    again = false;
    const {data, error} = await load().then(data => ({data, error: undefined}), error => ({data: undefined, error: asProblem(error)}));
    if (signal.aborted || request !== latestRequest) return;

    inFlight = false;
    watched.error = error;
    if (!error?.retryable) Object.assign(watched, {data, at: Date.now()});
    if (!error) onData?.(data);
    redraw();
    // A token's rights never change, and each refusal counts in the node's metrics.
    if (error?.code === 'forbidden' || (once && !again && !error?.retryable)) return;
    timer = setTimeout(refresh, again ? 0 : error ? interval : Math.min(Math.max(every, 4 * (Date.now() - began)), longestInterval));
  }

  refresh();
  return watched;
}

/**
 * Returns a function that gives a new signal each time, and aborts the previous one.
 * @param {AbortSignal} [parent] Aborts them all.
 */
export function abortSequence(parent) {
  let current = new AbortController();
  parent?.addEventListener('abort', () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    return current.signal;
  };
}
