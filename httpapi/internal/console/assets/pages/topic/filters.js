// The filters that the record browser and the live tail share. They live in the address.

import {h} from '../../lib/dom.js';
import {button, field, form, textInput} from '../../parts/widgets.js';

/** @import {View} from '../../lib/dom.js' */

const names = ['key', 'type', 'tag', 'partition'];

/** @param {Record<string, string>} query @returns {Record<string, string>} */
export function filtersOf(query) {
  const filters = Object.fromEntries(names.filter(name => query[name]).map(name => [name, query[name]]));
  // A binary or empty key comes from a record's link, and holds until a key is typed.
  return query.key || query.key_base64 === undefined ? filters : {...filters, key_base64: query.key_base64};
}

/**
 * @param {Record<string, string>} draft What is typed so far.
 * @param {(draft: Record<string, string>) => void} search
 * @param {View} [more] Further fields.
 */
export const filterForm = (draft, search, more) => form('filters', () => search(draft),
  field('Key', textInput(draft, 'key', {type: 'search', placeholder: draft.key_base64 === undefined ? 'Exact key' : draft.key_base64 ? `Base64 ${draft.key_base64}` : 'The empty key'})),
  field('Type', textInput(draft, 'type')),
  field('Tag', textInput(draft, 'tag')),
  field('Partition', textInput(draft, 'partition', {inputmode: 'numeric', pattern: '[0-9]+', title: 'A number, from 0'})),
  more,
  h('div.actions', h('button.primary', 'Search'), button('Clear', () => search({}), {off: !Object.values(draft).some(Boolean) && draft.key_base64 === undefined})));
