// A record's cause and correlation, which are tags.

/** @import {LogRecord} from './types.js' */

export const causePrefix = 'logd-cause:', correlationPrefix = 'logd-correlation:';

/** Names a record, as in `orders/17`. @param {{topic: string, position: number}} record */
export const recordName = ({topic, position}) => `${topic}/${position}`;

/** The reverse of {@link recordName}, or undefined for other text. @param {string} name */
export function namedRecord(name) {
  const [, topic, position] = /^([\w.-]+)\/(\d{1,16})$/.exec(name) ?? [];
  return topic ? {topic, position: Number(position)} : undefined;
}

/** @param {LogRecord} record @param {string} prefix */
const tagAfter = ({tags = []}, prefix) => tags.find(tag => tag.startsWith(prefix))?.slice(prefix.length);

/** @param {LogRecord} record */
export const causeOf = record => namedRecord(tagAfter(record, causePrefix) ?? '');

/** Undefined for a record that begins a chain without naming it. @param {LogRecord} record */
export const correlationOf = record => tagAfter(record, correlationPrefix);
