// Shows a record's value, which is JSON, bytes or a tombstone.

import {h} from '../lib/dom.js';
import {bytes, clip} from '../lib/format.js';
import {indent} from '../lib/json.js';
import {toast} from './toast.js';
import {badge, button, lineLength, oneLine} from './widgets.js';

/** @import {View} from '../lib/dom.js' */
/** @import {LogRecord} from '../model/types.js' */

// A value may be a megabyte. Only this much is shown, and the download has all of it.
const maxCharacters = 50_000, maxPieces = 4000, maxDumpBytes = 2048;

/**
 * Caches a function of a record, since every redraw calls it again.
 * @template T
 * @param {(record: LogRecord) => T} make
 * @returns {(record: LogRecord) => T}
 */
function memoize(make) {
  const made = new WeakMap();
  return record => (made.has(record) ? made : made.set(record, make(record))).get(record);
}

/** The value's bytes, and its text if it has one. */
const contentOf = memoize(record => {
  if (record.value !== undefined) return {data: new TextEncoder().encode(record.value), text: record.value};
  const data = Uint8Array.from(atob(record.value_base64 ?? ''), c => c.charCodeAt(0));
  const text = new TextDecoder('utf-8', {ignoreBOM: true}).decode(data);
  return {data, text: /[\0-\x08\x0e-\x1f\ufffd]/.test(text) ? undefined : text};
});

/** @param {Uint8Array} data */
const hex = data => Array.from(data, byte => byte.toString(16).padStart(2, '0')).join(' ');

/** One line, for a table. @type {(record: LogRecord) => View} */
export const valuePreview = memoize(record => {
  if (record.tombstone) return badge('plain', 'tombstone');
  if (record.value !== undefined) return oneLine(record.value);
  const {data, text} = contentOf(record);
  return [badge('plain', data.length ? bytes(data.length) : 'empty'), ' ', oneLine(text ?? hex(data.subarray(0, lineLength)))];
});

/** @type {(record: LogRecord) => View} */
export const valueView = memoize(record => {
  if (record.tombstone) return h('p.muted', record.key || record.key_base64 !== undefined ? 'A tombstone. It deletes its key, and has no value.' : 'A tombstone without a key. It has no value.');
  const {data, text} = contentOf(record);
  if (!data.length) return h('p.muted', 'The value is empty: it has no bytes.');
  const [kind, {view, whole}] = record.value !== undefined ? ['JSON', jsonView(record.value)] :
    text !== undefined ? ['Bytes, shown as text', {view: clip(text, maxCharacters), whole: text.length <= maxCharacters}] :
    ['Bytes', {view: dump(data.subarray(0, maxDumpBytes)), whole: data.length <= maxDumpBytes}];
  return h('div.value',
    h('header',
      h('span.muted', `${kind} · ${bytes(data.length)}`, !whole && ' · only the start is shown'),
      // Browsers offer the clipboard only over TLS and on localhost.
      text !== undefined && navigator.clipboard && button('Copy', () => copy(text), {class: 'quiet'}),
      button('Download', () => download(record), {class: 'quiet'})),
    h('pre', {class: text === undefined && 'dump'}, view));
});

/** @param {string} json */
function jsonView(json) {
  /** @type {View[]} */
  const view = [];
  let charactersLeft = maxCharacters;
  for (const {kind, text} of indent(json)) {
    view.push(kind === 'layout' ? text : h('span', {class: kind}, clip(text, charactersLeft)));
    charactersLeft -= text.length;
    if (charactersLeft < 0 || view.length > maxPieces) return {view, whole: false};
  }
  return {view, whole: true};
}

/** @param {Uint8Array} data */
function dump(data) {
  return Array.from({length: Math.ceil(data.length / 16)}, (_, i) => {
    const line = data.subarray(i * 16, i * 16 + 16);
    return `${(i * 16).toString(16).padStart(4, '0')}  ${hex(line).padEnd(47)}  ${String.fromCharCode(...line).replace(/[^ -~]/g, '.')}`;
  }).join('\n');
}

/** @param {string} text */
function copy(text) {
  navigator.clipboard.writeText(text).then(() => toast('good', 'Copied the value.'), () => toast('bad', 'The browser did not allow the copy.'));
}

/** @param {LogRecord} record */
function download(record) {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([contentOf(record).data], {type: 'application/octet-stream'}));
  link.download = `${record.topic}-${record.position}.${record.value === undefined ? 'bin' : 'json'}`;
  link.click();
  URL.revokeObjectURL(link.href);
}
