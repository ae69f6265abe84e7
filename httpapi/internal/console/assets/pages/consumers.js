// The lists of consumers and of queues.

import {consumerAddress, topicAddress} from '../lib/address.js';
import {h} from '../lib/dom.js';
import {age, count} from '../lib/format.js';
import {consumerFindings} from '../model/health.js';
import {backlog, consumerName, ownerCount} from '../model/report.js';
import {sparkline} from '../parts/chart.js';
import {Listing} from '../parts/table.js';
import {commas, empty, loaded, pageHeader, stateBadge} from '../parts/widgets.js';

/** @import {View} from '../lib/dom.js' */
/** @import {Report} from '../model/types.js' */
/** @import {Store} from '../model/store.js' */
/** @import {Column} from '../parts/table.js' */
/** @import {Page} from './index.js' */

/** @param {Store} store */
export const consumersPage = store => listPage(store, 'Consumers', r => !r.queue,
  'Projections, routes, sagas and groups show here once a program has declared them, and Kafka groups once they have joined or committed.', [
    ['Type', r => r.type, 'wide'],
    ['Owners', r => count(ownerCount(r)), 'number wide'],
  ]);

/** @param {Store} store */
export const queuesPage = store => listPage(store, 'Queues', r => Boolean(r.queue),
  'A queue shows here once a worker has declared it.', [
    ['In flight', r => count(r.queue?.in_flight), 'number wide'],
    ['Dead letters', r => count(r.queue?.dead_letters), 'number wide'],
  ]);

/**
 * @param {Store} store @param {string} title @param {(report: Report) => boolean} belongs
 * @param {View} hint For an empty list. @param {Column<Report>[]} columns
 * @returns {Page}
 */
function listPage(store, title, belongs, hint, columns) {
  const listing = new Listing(), noun = title.toLowerCase();
  store.consumers.refresh();
  return {
    title,
    view: () => [
      pageHeader(title, {actions: listing.filter(`Filter ${noun}`)}),
      h('section.card', loaded(store.consumers, `the ${noun}`, all => !all.some(belongs) ? empty(`No ${noun} to show`, hint) :
        listing.table([
          ['Name', r => [h('a.name', {href: consumerAddress(r)}, r.name), warnings(r)], 'prose'],
          ['State', r => stateBadge(r.state)],
          ['Reads', r => commas(r.settings.topics.map(topic => h('a', {href: topicAddress(topic)}, topic))), 'prose wide'],
          ...columns,
          ['Pending', r => count(backlog(r).pending), 'number'],
          ['Behind', r => age(backlog(r).behind), 'number wide'],
          ['Trend', r => sparkline(store.trends.of(r)), 'wide'],
        ], all.filter(belongs), consumerName))),
    ],
  };
}

/** @param {Report} report */
const warnings = report => consumerFindings(report).map(({tone, text}) => h('p.trouble', {class: tone}, text));
