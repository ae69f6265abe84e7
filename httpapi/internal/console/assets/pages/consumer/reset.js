// Moves a consumer's checkpoints, once the user has seen a dry run of the same move. The node
// counts what the reset would do, and refuses to do more than that.

import {asProblem, call} from '../../lib/api.js';
import {h, redraw} from '../../lib/dom.js';
import {count, plural} from '../../lib/format.js';
import {parseTime} from '../../lib/time.js';
import {consumerPath} from '../../model/report.js';
import {confirmChange} from '../../parts/dialog.js';
import {table} from '../../parts/table.js';
import {field, form, notice, select, sentence, textInput} from '../../parts/widgets.js';

/** @import {Problem} from '../../lib/api.js' */
/** @import {View} from '../../lib/dom.js' */
/** @import {Report, ResetEffect} from '../../model/types.js' */
/** @import {Controls} from './controls.js' */

/** @type {[string, string][]} */
const destinations = [['earliest', 'The earliest record'], ['latest', 'The end'], ['position', 'A position'], ['time', 'A time'], ['event_time', 'An event time']];

/** @param {Report} report @param {Controls} controls */
export function askToReset(report, controls) {
  const {topics} = report.settings;
  const draft = {to: 'earliest', position: '', time: '', topic: '', partition: ''};
  /** @type {{of: string, effect?: ResetEffect, error?: Problem} | undefined} */
  let preview;
  /** The preview, unless the form has changed since. */
  const fresh = () => preview?.of === JSON.stringify(draft) ? preview : undefined;
  const isTime = () => draft.to === 'time' || draft.to === 'event_time';

  function request() {
    const to = draft.to === 'position' ? {from: Number(draft.position)} : isTime() ? {since: parseTime(draft.time), by: draft.to} : draft.to;
    const topic = topics.length === 1 && draft.partition ? topics[0] : draft.topic || undefined;
    return {to, topic, partition: topic && draft.partition ? Number(draft.partition) : undefined};
  }

  async function dryRun() {
    /** @type {NonNullable<typeof preview>} */
    const attempt = preview = {of: JSON.stringify(draft)};
    try {
      attempt.effect = (await call('POST', consumerPath(report, 'reset'), {body: {...request(), dry_run: true}})).reset;
    } catch (error) {
      attempt.error = asProblem(error);
    }
    redraw();
  }

  const digits = {inputmode: 'numeric', pattern: '[0-9]{1,16}', title: 'A whole number'};
  confirmChange({
    title: `Reset ${controls.name}`,
    verb: 'Reset',
    view: () => [
      form('filters', dryRun,
        field('Move to', select(draft, 'to', destinations)),
        draft.to === 'position' && field('First position to deliver', textInput(draft, 'position', {...digits, required: true})),
        isTime() && field('Time (UTC)', textInput(draft, 'time', {placeholder: '2026-01-05 10:00', required: true})),
        topics.length > 1 && field('Topic', select(draft, 'topic', [['', 'All'], ...topics.map(t => /** @type {[string, string]} */ ([t, t]))])),
        (topics.length === 1 || draft.topic) && field('Partition', textInput(draft, 'partition', {...digits, placeholder: 'All'})),
        h('div.actions', h('button.primary', 'Preview'))),
      previewView(fresh()),
    ],
    ready: () => Boolean(fresh()?.effect),
    risk: refusal => ['projection', 'saga'].includes(report.type) && Boolean(fresh()?.effect) && (refusal?.field === 'force' || Boolean(fresh()?.effect?.repeated)) &&
      (report.type === 'saga' ? 'Repeat its decisions, and what they append.' : 'Apply those records twice. A rebuild would not.'),
    async run(force) {
      try {
        await controls.send('reset', {body: {...request(), force, preview: fresh()?.effect?.preview}});
      } catch (error) {
        if (asProblem(error).code === 'conflict') dryRun(); // The user decides again, on the new figures.
        throw error;
      }
      return `Reset ${controls.name}.`;
    },
  });
}

/** @param {{effect?: ResetEffect, error?: Problem}} [preview] @returns {View} */
function previewView(preview) {
  if (!preview) return h('p.muted', 'Preview shows what would change, and changes nothing.');
  const {effect, error} = preview;
  if (error) return notice('bad', sentence(error));
  if (!effect) return h('p.loading', {role: 'status'}, 'Working it out…');
  const {repeated, passed_over, dropped_jobs, moves} = effect;
  const effects = [
    repeated && `${plural(repeated, 'record')} would be delivered again`,
    passed_over && `${plural(passed_over, 'record')} would be passed over`,
  ].filter(Boolean);
  return [
    notice(effects.length ? 'warn' : 'info', `${effects.join(', and ') || 'No record would be repeated or passed over'}.`,
      dropped_jobs > 0 && ` That drops ${plural(dropped_jobs, 'job')} in flight or waiting.`),
    moves.length > 0 && table([
      ['Topic', m => m.topic, 'wide'],
      ['Partition', m => m.partition, 'number'],
      ['Checkpoint', m => [h('span.muted', m.from, ' → '), m.to], 'number wide'],
      ['Again', m => count(m.repeated), 'number'],
      ['Passed over', m => count(m.passed_over), 'number'],
    ], moves, m => `${m.topic}/${m.partition}`),
  ];
}
