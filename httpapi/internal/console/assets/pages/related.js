// The records that one record caused, or that share a correlation, from every topic that the token may read.

import {address, topicAddress} from '../lib/address.js';
import {asProblem, call} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {none, timestamp} from '../lib/format.js';
import {abortSequence, watch} from '../lib/watch.js';
import {causeOf, causePrefix, correlationPrefix, namedRecord} from '../model/causes.js';
import {readable} from '../model/rights.js';
import {screenBytes} from '../model/scan.js';
import {causeLink, keyPreview, opener, recordsBox, recordView} from '../parts/records.js';
import {table} from '../parts/table.js';
import {valuePreview} from '../parts/value.js';
import {empty, loaded, oneLine, pageHeader} from '../parts/widgets.js';

/** @import {Watched} from '../lib/watch.js' */
/** @import {LogRecord, RecordPage, Topic} from '../model/types.js' */
/** @import {Page} from './index.js' */

const pageRecords = 100;

/** Reads by tag, which is indexed. @param {Record<string, string>} query @param {AbortSignal} signal @returns {Promise<RecordPage>} */
async function load({cause, correlation = '', after}, signal) {
  const caller = await call('GET', ['whoami'], {signal});
  /** No list means every topic. @type {string[]} */
  let topics = [];
  if (!readable(caller, ['*']).length) {
    /** @type {{topics: Topic[]}} */
    const list = await call('GET', ['topics'], {signal});
    topics = readable(caller, list.topics.map(t => t.name));
  }
  const tag = cause ? causePrefix + cause : correlationPrefix + correlation;
  /** @type {RecordPage} */
  const page = await call('GET', ['records'], {query: {topic: topics, tag, after, limit: pageRecords, max_bytes: screenBytes}, signal});
  // A chain that is named after its first record begins there, though that record has no tag.
  const first = !cause && !after && namedRecord(correlation);
  if (first && readable(caller, [first.topic]).length && page.records[0]?.position !== first.position) {
    await call('GET', ['topics', first.topic, 'records', String(first.position)], {signal}).then(record => page.records.unshift(record), error => {
      if (asProblem(error).retryable) throw error; // Otherwise it has been removed.
    });
  }
  return page;
}

/** @param {AbortSignal} signal @returns {Page} */
export function relatedPage(signal) {
  const nextSearch = abortSequence(signal);
  /** @type {Set<number>} */
  const open = new Set();
  /** @type {Record<string, string>} */
  let query = {};
  /** @type {Watched<RecordPage>} */
  let page;

  /** @param {LogRecord[]} records */
  const rows = records => recordsBox(records.map(r => r.position), table([
    ['Position', r => opener(open, r.position), 'position'],
    ['Time (UTC)', r => timestamp(r.time), 'time wide'],
    ['Topic', r => h('a', {href: topicAddress(r.topic, {at: r.position})}, r.topic), 'key'],
    ['Key', keyPreview, 'type wide'],
    ['Type', r => oneLine(r.type || none, 'span'), 'type wide'],
    ['Cause', r => causeLink(causeOf(r)) ?? none, 'type wide'],
    ['Value', valuePreview],
  ], records, r => r.position, r => open.has(r.position) && recordView(r)));

  return {
    title: 'Related records',
    show(wanted) {
      const searching = nextSearch();
      query = wanted;
      page = watch(searching, () => load(wanted, searching));
    },
    view: () => [
      pageHeader('Related records', {
        parent: ['Topics', '#/topics'],
        about: query.cause ? ['Caused by ', causeLink(namedRecord(query.cause)) ?? query.cause, '.'] : ['With the correlation ', h('code', query.correlation), '.'],
      }),
      h('section.card', {'aria-label': 'Records'}, loaded(page, 'these records', ({records, caught_up, next}) => [
        records.length ? rows(records) : empty('No such records', 'A handler records causes only if its client traces. Topics that you may not read are left out.'),
        !caught_up && h('footer', h('a', {href: address(['related'], {...query, after: next})}, 'Later records ›')),
      ])),
    ],
  };
}
