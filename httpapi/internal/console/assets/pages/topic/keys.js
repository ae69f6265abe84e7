// Lists a read model's live keys, each with its latest record.

import {go, topicAddress} from '../../lib/address.js';
import {call, queryString} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {plural} from '../../lib/format.js';
import {keyParameter} from '../../lib/keys.js';
import {watch} from '../../lib/watch.js';
import {recordTable} from '../../parts/records.js';
import {button, empty, field, form, loaded, textInput} from '../../parts/widgets.js';

/** @import {Watched} from '../../lib/watch.js' */
/** @import {LogRecord} from '../../model/types.js' */
/** @import {Store} from '../../model/store.js' */
/** @import {Pane} from './page.js' */
/** @typedef {{records: LogRecord[], more: boolean}} Keys */

const screenKeys = 50;

/** @param {string} topic @param {Store} store @returns {Pane} */
export function keysPane(topic, store) {
  const draft = {prefix: ''};
  let prefix = '';
  /** The parameter that names the key before this screen, if any. @type {Record<string, string>} */
  let after = {};
  /** @type {Watched<Keys>} */
  let screen;
  /** @type {Keys | undefined} */
  let previous;
  /** The API lists only forwards, so this maps each visited screen to the one before it. @type {Map<string, Record<string, string>>} */
  const cameFrom = new Map();
  /** @type {Set<number>} */
  const open = new Set();

  /** @param {string} prefix @param {Record<string, string>} [after] */
  const goToPage = (prefix, after) => go(topicAddress(topic, {view: 'keys', prefix, ...after}));

  /** @param {Keys} keys */
  function content({records, more}) {
    const last = keyParameter(records.at(-1) ?? {}, 'after_key');
    function next() {
      if (queryString(last) !== queryString(after)) cameFrom.set(queryString(last), after);
      goToPage(prefix, last);
    }
    return [
      h('div.pager', h('span.muted', {role: 'status'}, `${plural(records.length, 'key')}, in order`), h('div.actions',
        button('‹ Previous', () => goToPage(prefix, cameFrom.get(queryString(after))), {off: !queryString(after)}),
        button('Next ›', next, {off: !more}))),
      records.length ? recordTable(records, open) : empty(prefix ? 'No key begins with that' : 'No live keys'),
    ];
  }

  return {
    show(query, signal) {
      prefix = query.prefix ?? '';
      after = keyParameter({key: query.after_key, key_base64: query.after_key_base64}, 'after_key');
      draft.prefix = prefix;
      previous = screen?.data;
      screen = watch(signal, () => call('GET', ['topics', topic, 'state'],
        {query: {prefix, ...after, limit: screenKeys, consistency: store.consistency}, signal}), {once: true});
    },
    changed: () => screen.refreshSoon(),
    view() {
      const waiting = !screen.data && !screen.error;
      return [
        form('filters', () => goToPage(draft.prefix),
          field('Key begins with', textInput(draft, 'prefix', {type: 'search'})), h('div.actions', h('button.primary', 'Search'))),
        h('div', {'aria-busy': waiting}, loaded(waiting ? {...screen, data: previous} : screen, 'the keys', content)),
      ];
    },
  };
}
