// Lists a queue's dead letters, and redrives or deletes them.

import {h} from '../../lib/dom.js';
import {count, timestamp, plural} from '../../lib/format.js';
import {consumerPath} from '../../model/report.js';
import {confirmChange} from '../../parts/dialog.js';
import {PagedList} from '../../parts/paged-list.js';
import {keyPreview, opener, recordView, recordsBox} from '../../parts/records.js';
import {table} from '../../parts/table.js';
import {button, card, checkbox, empty, loaded, oneLine} from '../../parts/widgets.js';

/** @import {View} from '../../lib/dom.js' */
/** @import {DeadLetter, Report} from '../../model/types.js' */
/** @import {Controls} from './controls.js' */

/** @param {Controls} controls @param {AbortSignal} signal @returns {(report: Report) => View} */
export function deadLettersCard(controls, signal) {
  const positionOf = (/** @type {DeadLetter} */ letter) => letter.record.position;
  const list = new PagedList(consumerPath(controls.key, 'dead-letters'), 'dead_letters', positionOf, signal);
  /** @type {Set<number>} */
  const chosen = new Set(), open = new Set(chosen);

  /** @param {number[]} positions @param {boolean} on */
  const choose = (positions, on) => positions.forEach(p => on ? chosen.add(p) : chosen.delete(p));

  /** @param {string} verb @param {Promise<{count: number}>} sent */
  async function outcome(verb, sent) {
    const reply = await sent;
    chosen.clear();
    await list.page.refresh();
    return `${verb} ${plural(reply.count, 'dead letter')}.`;
  }

  /**
   * Each command passes the `as_of` of the listing that the user saw, so it spares later dead letters.
   * @param {number | undefined} as_of @param {number} n @param {number[]} [positions] Without them, all.
   */
  const askToRedrive = (as_of, n, positions) => confirmChange({
    title: `Redrive ${positions ? '' : 'all '}${plural(n, 'dead letter')}?`,
    verb: 'Redrive',
    view: () => h('p', 'Each goes back to the workers of ', h('strong', controls.name), ', with a new set of attempts.'),
    run: () => outcome('Redrove', controls.send('redrive', {body: {positions, as_of}})),
  });

  /** @param {number | undefined} as_of @param {number[]} positions Must not be empty, which would delete them all. */
  const askToDelete = (as_of, positions) => confirmChange({
    title: `Delete ${plural(positions.length, 'dead letter')}?`,
    verb: 'Delete',
    view: () => h('p', h('strong', controls.name), ` will not deliver ${positions.join(', ')} again. This cannot be undone.`),
    run: () => outcome('Deleted', controls.send('dead-letters', {method: 'DELETE', query: {positions, as_of}})),
  });

  return report => {
    const {total = report.queue?.dead_letters ?? 0, as_of} = list.page.data ?? {};
    const shown = list.page.data?.items.map(positionOf) ?? [];
    const picked = [...chosen].sort((a, b) => a - b), mayAct = controls.mayManage(report);
    return card('Dead letters', mayAct && shown.length > 0 && [
      picked.length > 0 && [h('span.muted', {role: 'status'}, `${count(picked.length)} selected`), button('Clear', () => chosen.clear(), {class: 'quiet'})],
      button('Delete…', () => askToDelete(as_of, picked), {off: !picked.length}),
      button('Redrive…', () => askToRedrive(as_of, picked.length, picked), {off: !picked.length}),
      button('Redrive all…', () => askToRedrive(as_of, total), {class: 'primary'}),
    ], loaded(list.page, 'the dead letters', ({items}) => !items.length ?
      empty('No dead letters', `A job is set aside here after ${plural(Number(report.settings.max_attempts), 'failed attempt')}.`) :
      recordsBox(shown, table([
        mayAct && [checkbox(shown.every(p => chosen.has(p)), on => choose(shown, on), {'aria-label': 'Select this page'}),
          d => checkbox(chosen.has(positionOf(d)), on => choose([positionOf(d)], on), {'aria-label': `Select ${positionOf(d)}`}), 'check'],
        ['Position', d => opener(open, positionOf(d)), 'position'],
        ['Failed (UTC)', d => timestamp(d.time), 'time wide'],
        ['Tries', d => d.attempts, 'part number wide'],
        ['Key', d => keyPreview(d.record), 'key wide'],
        ['Error', d => oneLine(d.error)],
      ], items, positionOf, d => open.has(positionOf(d)) && [d.error && h('pre.error', d.error), recordView(d.record)]))), list.pager());
  };
}
