// Says why a consumer has halted, shows the record, and offers the ways to continue.

import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {plural} from '../../lib/format.js';
import {abortSequence, watch} from '../../lib/watch.js';
import {haltCause} from '../../model/report.js';
import {confirmChange} from '../../parts/dialog.js';
import {recordView} from '../../parts/records.js';
import {button, loaded} from '../../parts/widgets.js';

/** @import {View} from '../../lib/dom.js' */
/** @import {Watched} from '../../lib/watch.js' */
/** @import {Halt, LogRecord, Report} from '../../model/types.js' */
/** @import {Controls} from './controls.js' */

/** @type {Record<string, string>} */
const advice = {
  poison: 'If the handler is at fault, deploy the fix and try again. If the record is, skip it.',
  gap: 'Go on without them, or reset it to another place.',
  diverged: 'Its rows come from another cluster, or from beyond a restore. Rebuild it, or reset it.',
  no_checkpoint: 'Reset it, to say where it starts.',
  dead_letters: 'It goes on once some are redriven or deleted.',
};

/** @param {Controls} controls @param {AbortSignal} signal @returns {(report: Report) => View} */
export function haltPanel(controls, signal) {
  const nextRecord = abortSequence(signal);
  /** @type {{position: number, record: Watched<LogRecord>} | undefined} */
  let shown;

  /** @param {Halt} halt */
  function recordAt({topic, position}) {
    if (shown?.position !== position) {
      const signal = nextRecord();
      shown = {position, record: watch(signal, () => call('GET', ['topics', topic, 'records', String(position)], {signal}), {once: true})};
    }
    return shown.record;
  }

  return report => {
    const {halt, state} = report;
    return halt && h('section.card.halt', {'aria-label': 'Halt'},
      h('header',
        h('div', h('h2', `Halted because ${haltCause(halt)}`), h('p', advice[halt.reason])),
        controls.mayManage(report) && h('div.actions',
          // On a paused consumer, "resume" would only end the pause.
          halt.reason === 'poison' && state === 'HALTED' && controls.button('Try again', 'resume', 'Retrying the record in'),
          halt.reason === 'poison' && button('Skip record…', () => askToSkip(halt, controls), {class: 'danger'}),
          halt.reason === 'gap' && button('Skip the gap…', () => askToPassGap(report, controls), {class: 'danger'}))),
      halt.error && h('pre.error', halt.error),
      halt.reason === 'poison' && loaded(recordAt(halt), 'the record', recordView));
  };
}

/** Names the position, so that a record which the user has not seen is never skipped. @param {Halt} halt @param {Controls} controls */
function askToSkip({topic, position}, controls) {
  confirmChange({
    title: `Skip record ${position}?`,
    verb: 'Skip record',
    view: () => h('p', h('strong', controls.name), ` will go on without applying it. The record stays in ${topic}, and is listed as skipped.`),
    async run() {
      await controls.send('resume-past-poison', {body: {position}});
      return `Skipped record ${position}.`;
    },
  });
}

/** @param {Report} report @param {Controls} controls */
function askToPassGap({undelivered}, controls) {
  confirmChange({
    title: 'Go on without the missing records?',
    verb: 'Skip the gap',
    view: () => h('p', h('strong', controls.name), ` will never apply them. With these, it has missed ${plural(undelivered.gap, 'record')} in all.`),
    async run() {
      await controls.send('resume-past-gap');
      return 'Skipped the gap.';
    },
  });
}
