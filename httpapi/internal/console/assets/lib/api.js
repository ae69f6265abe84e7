// Calls the node that served the page, with the user's token.

import {parseReply} from './json.js';

/** @typedef {Record<string, string | number | boolean | undefined | (string | number)[]>} Query */

const root = new URL('../../v1/', import.meta.url);
/** The node's address, as the browser reaches it. */
export const nodeAddress = new URL('..', root).href.slice(0, -1);
/** The key includes the path, because one origin may serve several clusters. */
const tokenStorageKey = `logd token ${root.pathname}`;
const defaultTimeout = 20_000;

/** An error from the API. The code `unreachable` means that there was no answer. */
export class Problem extends Error {
  /** @param {{code: string, detail: string, field?: string}} problem */
  constructor({code, detail, field}) {
    super(detail);
    this.code = code;
    this.field = field;
  }

  /** Whether a retry may succeed. */
  get retryable() {
    return ['unreachable', 'unavailable', 'overloaded', 'archive_unavailable', 'wait_timeout'].includes(this.code);
  }
}

/** Rethrows any error but a {@link Problem}, since it is a bug in the console. @param {unknown} error */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}

/** Fires `refused` when the token is missing or invalid. The event's detail is the {@link Problem}. */
export const session = new EventTarget();

let token = '';
try {
  token = sessionStorage.getItem(tokenStorageKey) ?? '';
} catch { /* Where storage is blocked, the token lasts until a reload. */ }

export const hasToken = () => token !== '';

/** @param {string} secret Empty to sign out. */
export function setToken(secret) {
  token = secret;
  try {
    if (secret) sessionStorage.setItem(tokenStorageKey, secret);
    else sessionStorage.removeItem(tokenStorageKey);
  } catch { /* As above. */ }
}

/** Leaves out empty parameters. @param {Query} query */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map(value => [name, String(value)]));
  // In base64, no text is the empty key.
  const text = new URLSearchParams(pairs.filter(([name, value]) => value !== '' || name.endsWith('_base64'))).toString();
  return text && `?${text}`;
}

/**
 * @param {string} method
 * @param {string[]} path The segments after /v1/.
 * @param {{query?: Query, body?: object, signal?: AbortSignal, timeout?: number, priority?: RequestPriority}} [options]
 * @returns {Promise<any>} Rejects with a {@link Problem}.
 */
export async function call(method, path, {query = {}, body, signal, timeout = defaultTimeout, priority} = {}) {
  const sent = token;
  let status = 0, reply;
  try {
    const response = await fetch(new URL(path.map(encodeURIComponent).join('/') + queryString(query), root), {
      method,
      priority,
      headers: sent ? {Authorization: `Bearer ${sent}`} : {},
      body: body && JSON.stringify(body),
      redirect: 'error',
      signal: AbortSignal.any([AbortSignal.timeout(timeout), ...signal ? [signal] : []]),
    });
    status = response.status;
    reply = parseReply(await response.text());
    if (response.ok) return reply;
  } catch { /* There was no answer, or a proxy answered. */ }

  if (typeof reply?.code === 'string' && typeof reply.detail === 'string') {
    if (reply.code === 'unauthenticated' && sent === token) session.dispatchEvent(new CustomEvent('refused', {detail: new Problem(reply)}));
    throw new Problem(reply);
  }
  const detail = status >= 300 ? `something other than logd answered, with status ${status}` : 'the node did not answer';
  throw new Problem(method === 'GET' ? {code: 'unreachable', detail} :
    {code: 'outcome_unknown', detail: `${detail}, so this may or may not have happened; look before you repeat it`});
}
