// Shows records: one in full, or many in a table whose rows open.

import {topicAddress} from '../lib/address.js';
import {h} from '../lib/dom.js';
import {timestamp, none} from '../lib/format.js';
import {table} from './table.js';
import {valuePreview, valueView} from './value.js';
import {button, commas, facts, oneLine} from './widgets.js';

/** @import {View} from '../lib/dom.js' */
/** @import {LogRecord} from '../model/types.js' */

/** A link to a record, in its topic. @param {{topic: string, position: number}} record */
export const recordLink = ({topic, position}) => h('a', {href: topicAddress(topic, {at: position})}, position);

/** @param {LogRecord} record */
export function recordView(record) {
  const {topic, key, type, tags = [], headers = {}} = record;
  /** @param {string} name @param {string} value */
  const search = (name, value) => h('a', {href: topicAddress(topic, {[name]: value})}, value);
  return h('div.record',
    facts([
      ['Position', [recordLink(record), h('span.muted', ` in ${topic}, partition ${record.partition}`)]],
      ['Time', `${timestamp(record.time)} UTC`],
      record.event_time && ['Event time', record.event_time.replace('T', ' ').replace('Z', ' UTC')],
      key && ['Key', search('key', key)],
      type && ['Type', search('type', type)],
      tags.length > 0 && ['Tags', commas(tags.map(tag => search('tag', tag)))],
      Object.keys(headers).length > 0 && ['Headers', Object.entries(headers).map(([name, value]) => h('div', h('code', `${name}: ${value}`)))],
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
  ['Key', r => oneLine(r.key || none, 'span'), 'key'],
  ['Type', r => oneLine(r.type || none, 'span'), 'type wide'],
  ['Value', valuePreview],
], records, r => r.position, r => open.has(r.position) && recordView(r)));
