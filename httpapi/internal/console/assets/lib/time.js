// Reads the times that people type.

import {Problem} from './api.js';

const shape = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d+)?)? ?(Z|UTC|[+-]\d\d:\d\d)?$/i;

/**
 * Reads a time as the console shows it, or a shorter one, or RFC 3339.
 * @param {string} text
 * @param {string} [otherwise] The error message for text that does not look like a time.
 * @returns {string} RFC 3339. Throws a {@link Problem}.
 */
export function parseTime(text, otherwise = 'is not a time') {
  const refusal = (/** @type {string} */ why) => new Problem({code: 'invalid', detail: `“${text}” ${why}`});
  const parts = shape.exec(text.trim());
  if (!parts || (parts[4] && !parts[3])) throw refusal(`${otherwise} such as 2026-01-05 10:00`);
  const [, day, minute = '00:00', second = ':00', fraction = '', zone = 'Z'] = parts;
  // Date would read February 30 as a day in March.
  const exists = (/** @type {string} */ time) => new Date(`${time}Z`).toJSON()?.startsWith(time);
  if (!exists(`${day}T00:00:00`)) throw refusal('is not a day in the calendar');
  const time = `${day}T${minute}${second}${fraction}${/\d/.test(zone) ? zone : 'Z'}`;
  if (!exists(`${day}T${minute}${second}`) || Number.isNaN(Date.parse(time))) throw refusal('is not a time of day');
  if (Date.parse(time) < 0) throw refusal('is before 1970, where times begin');
  return time;
}
