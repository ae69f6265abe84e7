// The console's addresses. They are URL fragments, so the node serves a single page.

import {queryString} from './api.js';

/** @import {Query} from './api.js' */
/** @import {ConsumerKey} from '../model/types.js' */

/** @param {string[]} path @param {Query} [query] */
export const address = (path, query = {}) => `#/${path.map(encodeURIComponent).join('/')}${queryString(query)}`;

/** @param {string} name @param {Query} [query] */
export const topicAddress = (name, query) => address(['topics', name], query);

/** @param {ConsumerKey} key */
export const consumerAddress = ({type, name}) => address(type === 'queue' ? ['queues', name] : ['consumers', type, name]);

/** Reads the browser's address. Names never need escapes, so the path is not decoded. */
export function currentAddress() {
  const [path, ...query] = location.hash.slice(1).split('?');
  return {path: path.split('/').filter(Boolean), query: Object.fromEntries(new URLSearchParams(query.join('?')))};
}

/** Goes to an address, or loads it again if it is the current one. @param {string} target */
export function go(target) {
  if (location.hash === target) dispatchEvent(new HashChangeEvent('hashchange'));
  else location.hash = target;
}

/** Changes the address, without loading a page or adding to the history. @param {string} target */
export const replaceAddress = target => history.replaceState(null, '', target);
