// Replays a projection from the start, once the user has seen what that involves.

import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {bytes, count, plural} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {ownerCount, rebuildUnderWay} from '../../model/report.js';
import {confirmChange} from '../../parts/dialog.js';
import {table} from '../../parts/table.js';
import {loaded, notice} from '../../parts/widgets.js';

/** @import {Watched} from '../../lib/watch.js' */
/** @import {Report, Topic} from '../../model/types.js' */
/** @import {Controls} from './controls.js' */

const previewTimeout = 60_000;

/** @param {Report} report @param {Controls} controls */
export function askToRebuild(report, controls) {
  const {topics, tables = [], reset_hook, read_again} = report.settings, consulted = report.consulted?.join(', ');
  /** @type {Watched<Topic[]>} */
  const sources = watch(AbortSignal.timeout(previewTimeout), () => Promise.all(topics.map(name => call('GET', ['topics', name]))), {once: true});
  const keepsOwnStore = !tables.length && !reset_hook;
  confirmChange({
    title: `Rebuild ${controls.name}?`,
    verb: 'Rebuild',
    view: () => loaded(sources, 'its topics', list => [
      h('p', 'It will replay ', h('strong', plural(list.reduce((sum, t) => sum + t.records, 0), 'record')), ' from the start.'),
      table([
        ['Topic', t => t.name],
        ['Records', t => count(t.records), 'number'],
        ['Size', t => bytes(t.bytes), 'number'],
      ], list, t => t.name),
      tables.length > 0 && h('p', h('strong', tables.join(', ')), ' will be built anew out of sight. Readers see the present contents until the switch, which takes one step.'),
      rebuildUnderWay(report) && notice('warn', 'A rebuild is under way, and would begin again.'),
      reset_hook && h('p', 'An instance will first run the reset hook, which clears the projection’s own store.'),
      report.undelivered.poison > 0 && h('p', `The ${plural(report.undelivered.poison, 'record')} that it skipped will be delivered again.`),
      consulted && (read_again ? notice('warn', `Its handlers decide again on what is in ${consulted} today, so its rows may change.`) :
        notice('bad', `It cannot be rebuilt: its handlers have read ${consulted}, and would decide again on what is there today. Declare it with ReadAgain to accept that.`)),
      keepsOwnStore && notice('warn', 'It has no tables and no reset hook, so logd clears nothing that it has written.'),
      !ownerCount(report) && notice('warn', 'No instance is running it, so the rebuild will wait for one.'),
    ]),
    ready: () => Boolean(sources.data && (!consulted || read_again)),
    risk: refusal => refusal?.code === 'history_missing' && 'Rebuild without the records that are gone.',
    async run(force) {
      await controls.send('rebuild', {body: {force}});
      return `Began to rebuild ${controls.name}.`;
    },
  });
}
