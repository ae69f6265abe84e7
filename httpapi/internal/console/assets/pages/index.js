// Says which page belongs to an address.

import {h} from '../lib/dom.js';
import {empty, pageHeader} from '../parts/widgets.js';
import {consumerPage} from './consumer/page.js';
import {consumersPage, queuesPage} from './consumers.js';
import {overviewPage} from './overview.js';
import {topicPage} from './topic/page.js';
import {topicsPage} from './topics.js';

/** @import {View} from '../lib/dom.js' */
/** @import {World} from '../model/world.js' */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {() => View} view
 * @property {(query: Record<string, string>) => void} [show] Takes the address's query, at first and when it changes.
 */

/**
 * @param {string[]} path
 * @param {World} world
 * @param {AbortSignal} signal Aborts when the page is left.
 * @returns {Page}
 */
export function openPage(path, world, signal) {
  switch (path.map((part, i) => i ? '*' : part).join('/')) {
    case '': return overviewPage(world, signal);
    case 'topics': return topicsPage(signal);
    case 'topics/*': return topicPage(path[1], world, signal);
    case 'consumers': return consumersPage(world);
    case 'consumers/*/*': return consumerPage({type: path[1], name: path[2]}, world, signal);
    case 'queues': return queuesPage(world);
    case 'queues/*': return consumerPage({type: 'queue', name: path[1]}, world, signal);
    default: return {
      title: 'No such page',
      view: () => [pageHeader('No such page'), empty('The console has nothing at this address', h('a', {href: '#/'}, 'Go to the overview'))],
    };
  }
}
