// Says which page belongs to an address.

import {h} from '../lib/dom.js';
import {empty, pageHeader} from '../parts/widgets.js';
import {consumerPage} from './consumer/page.js';
import {consumersPage, queuesPage} from './consumers.js';
import {overviewPage} from './overview.js';
import {relatedPage} from './related.js';
import {topicPage} from './topic/page.js';
import {topicsPage} from './topics.js';

/** @import {View} from '../lib/dom.js' */
/** @import {Store} from '../model/store.js' */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {() => View} view
 * @property {(query: Record<string, string>) => void} [show] Takes the address's query, at first and when it changes.
 */

/**
 * @param {string[]} path
 * @param {Store} store
 * @param {AbortSignal} signal Aborts when the page is left.
 * @returns {Page}
 */
export function openPage(path, store, signal) {
  switch (path.map((part, i) => i ? '*' : part).join('/')) {
    case '': return overviewPage(store, signal);
    case 'topics': return topicsPage(signal);
    case 'topics/*': return topicPage(path[1], store, signal);
    case 'related': return relatedPage(signal);
    case 'consumers': return consumersPage(store);
    case 'consumers/*/*': return consumerPage({type: path[1], name: path[2]}, store, signal);
    case 'queues': return queuesPage(store);
    case 'queues/*': return consumerPage({type: 'queue', name: path[1]}, store, signal);
    default: return {
      title: 'No such page',
      view: () => [pageHeader('No such page'), empty('The console has nothing at this address', h('a', {href: '#/'}, 'Go to the overview'))],
    };
  }
}
