// Keeps a reply up to date for as long as something shows it.

import {asProblem} from './api.js';
import {redraw} from './dom.js';

/** @import {Problem} from './api.js' */

/**
 * @template T
 * @typedef {object} Watched
 * @property {T} [data] The last reply. It stays through a failure that may pass.
 * @property {Problem} [error] Why the last attempt failed.
 * @property {number} at When `data` came.
 * @property {() => Promise<void>} refresh Asks now, and outdates any request under way.
 * @property {() => void} renew Asks again, once any request under way has been answered.
 */

/** Milliseconds between two requests. */
export const interval = 2000;
/** A reply that is slow to make is asked for less often, down to this. */
const longestInterval = 30_000;

/**
 * @template T
 * @param {AbortSignal} signal Ends the watch.
 * @param {() => Promise<T>} load
 * @param {{once?: boolean, every?: number, seen?: (data: T) => void}} [options] `once` stops at the first reply.
 * @returns {Watched<T>}
 */
export function watch(signal, load, {once = false, every = interval, seen} = {}) {
  let timer = 0, turn = 0, asking = false, again = false;
  /** @type {Watched<T>} */
  const watched = {at: 0, refresh, renew};

  function renew() {
    if (asking) again = true;
    else refresh();
  }

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted) return;
    const mine = ++turn, began = Date.now();
    asking = true;
    again = false;
    const {data, error} = await load().then(data => ({data, error: undefined}), error => ({data: undefined, error: asProblem(error)}));
    if (signal.aborted || mine !== turn) return;

    asking = false;
    watched.error = error;
    if (!error?.passing) Object.assign(watched, {data, at: Date.now()});
    if (!error) seen?.(data);
    redraw();
    // A token's rights never change, and each refusal counts in the node's metrics.
    if (error?.code === 'forbidden' || (once && !again && !error?.passing)) return;
    timer = setTimeout(refresh, again ? 0 : error ? interval : Math.min(Math.max(every, 4 * (Date.now() - began)), longestInterval));
  }

  refresh();
  return watched;
}

/**
 * Returns a function that gives a new signal each time, and aborts the one before.
 * @param {AbortSignal} [parent] Aborts them all.
 */
export function succession(parent) {
  let current = new AbortController();
  parent?.addEventListener('abort', () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    return current.signal;
  };
}
