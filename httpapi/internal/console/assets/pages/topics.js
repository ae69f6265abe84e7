// The list of topics.

import {consumerAddress, topicAddress} from '../lib/address.js';
import {call} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {bytes, count, none} from '../lib/format.js';
import {watch} from '../lib/watch.js';
import {consumerName} from '../model/report.js';
import {Listing} from '../parts/table.js';
import {command, empty, loaded, pageHeader} from '../parts/widgets.js';
import {retentionLabel} from './topic/page.js';

/** @import {Watched} from '../lib/watch.js' */
/** @import {Topic} from '../model/types.js' */
/** @import {Page} from './index.js' */

/** @param {AbortSignal} signal @returns {Page} */
export function topicsPage(signal) {
  /** @type {Watched<Topic[]>} */
  const topics = watch(signal, async () => (await call('GET', ['topics'], {signal})).topics);
  const listing = new Listing();
  return {
    title: 'Topics',
    view: () => [
      pageHeader('Topics', {actions: listing.filter('Filter topics')}),
      h('section.card', loaded(topics, 'the topics', list => !list.length ?
        empty('No topics to show', 'Create one with ', command('topic create NAME'), '.') :
        listing.table([
          ['Name', t => h('a.name', {href: topicAddress(t.name)}, t.name), 'prose'],
          ['Keeps', retentionLabel, 'wide'],
          ['Partitions', t => count(t.partitions), 'number wide'],
          ['Records', t => count(t.records), 'number'],
          ['Size', t => bytes(t.bytes), 'number'],
          ['Slowest consumer', ({slowest_consumers: [c]}) => c ? h('a', {href: consumerAddress(c)}, consumerName(c)) : none, 'prose wide'],
          ['Its lag', t => count(t.slowest_consumers[0]?.lag), 'number wide'],
        ], list, t => t.name))),
    ],
  };
}
