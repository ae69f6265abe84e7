// Shows records: one in full, or many in a table whose rows open.

import {address, topicAddress} from '../lib/address.js';
import {h} from '../lib/dom.js';
import {timestamp, none} from '../lib/format.js';
import {hexOf, keyParameter} from '../lib/keys.js';
import {causeOf, correlationOf, correlationPrefix, causePrefix, recordName} from '../model/causes.js';
import {table} from './table.js';
import {valuePreview, valueView} from './value.js';
import {badge, button, commas, facts, oneLine} from './widgets.js';

/** @import {View} from '../lib/dom.js' */
/** @import {LogRecord} from '../model/types.js' */

/** A link to a record, in its topic. @param {{topic: string, position: number}} record */
export const recordLink = ({topic, position}) => h('a', {href: topicAddress(topic, {at: position})}, position);

/** @param {{topic: string, position: number} | undefined} cause */
export const causeLink = cause => cause && h('a', {href: topicAddress(cause.topic, {at: cause.position})}, `${cause.position} in ${cause.topic}`);

/** Bytes that are not text. The badge tells them from text that looks like hex. @param {string} base64 */
const bytesView = base64 => base64 ? [badge('plain', 'bytes'), ' ', hexOf(base64)] : badge('plain', 'empty');

/** A record's key, on one line. @param {LogRecord} record */
export const keyPreview = ({key, key_base64}) => key_base64 === undefined ? oneLine(key || none, 'span') : h('span', bytesView(key_base64));

/** @param {LogRecord} record @returns {View[]} */
function headerViews({headers = {}, header_list}) {
  if (!header_list) return Object.entries(headers).map(([name, value]) => h('div', h('code', `${name}: ${value}`)));
  return header_list.map(({name, name_base64 = '', value, value_base64 = ''}) => h('div', h('code',
    name || bytesView(name_base64), ': ', value === null ? badge('plain', 'null') : value || bytesView(value_base64))));
}

/** @param {LogRecord} record */
export function recordView(record) {
  const {topic, key, key_base64, type} = record, headers = headerViews(record);
  const cause = causeOf(record), correlation = correlationOf(record);
  const tags = (record.tags ?? []).filter(tag => tag !== (cause && causePrefix + recordName(cause)) && tag !== (correlation && correlationPrefix + correlation));
  /** @param {string} label @param {Record<string, string>} query */
  const related = (label, query) => h('a', {href: address(['related'], query)}, label);
  /** @param {string} name @param {string} value */
  const search = (name, value) => h('a', {href: topicAddress(topic, {[name]: value})}, value);
  return h('div.record',
    facts([
      ['Position', [recordLink(record), h('span.muted', ` in ${topic}, partition ${record.partition}`)]],
      ['Time', `${timestamp(record.time)} UTC`],
      record.event_time && ['Event time', record.event_time.replace('T', ' ').replace('Z', ' UTC')],
      key && ['Key', search('key', key)],
      key_base64 !== undefined && ['Key', h('a', {href: topicAddress(topic, keyParameter(record))}, bytesView(key_base64))],
      type && ['Type', search('type', type)],
      tags.length > 0 && ['Tags', commas(tags.map(tag => search('tag', tag)))],
      headers.length > 0 && ['Headers', headers],
      cause && ['Cause', causeLink(cause)],
      correlation && ['Correlation', related(correlation, {correlation})],
      ['Effects', [related('What it caused', {cause: recordName(record)}), !correlation && [', ', related('its whole chain', {correlation: recordName(record)})]]],
    ]),
    valueView(record));
}

/** The button that opens a row. @param {Set<number>} open The positions that are open. @param {number} position */
export const opener = (open, position) =>
  button(position, () => open.delete(position) || open.add(position), {class: 'opener', 'aria-expanded': open.has(position)});

/** Frames a table, with room for its longest position. @param {number[]} positions @param {View} content */
export const recordsBox = (positions, content) => h('div.records', {'--digits': String(Math.max(...positions)).length}, content);

/** @param {LogRecord[]} records @param {Set<number>} open */
export const recordTable = (records, open, byEventTime = false) => recordsBox(records.map(r => r.position), table([
  ['Position', r => opener(open, r.position), 'position'],
  byEventTime ? ['Event time (UTC)', r => timestamp(r.event_time ?? r.time), 'time wide'] : ['Time (UTC)', r => timestamp(r.time), 'time wide'],
  ['Part.', r => r.partition, 'part number wide'],
  ['Key', keyPreview, 'key'],
  ['Type', r => oneLine(r.type || none, 'span'), 'type wide'],
  ['Value', valuePreview],
], records, r => r.position, r => open.has(r.position) && recordView(r)));
