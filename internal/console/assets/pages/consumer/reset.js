// Moves a consumer's checkpoints, once the user has seen a dry run of that very move.

import {asProblem, call} from '../../lib/api.js';
import {h, redraw} from '../../lib/dom.js';
import {count, plural} from '../../lib/format.js';
import {parseTime} from '../../lib/time.js';
import {consumerPath, partitionsOf} from '../../model/report.js';
import {confirmChange} from '../../parts/dialog.js';
import {table} from '../../parts/table.js';
import {field, form, notice, select, sentence, textInput} from '../../parts/widgets.js';

/** @import {Problem} from '../../lib/api.js' */
/** @import {View} from '../../lib/dom.js' */
/** @import {Partition, Report} from '../../model/types.js' */
/** @import {Controls} from './controls.js' */
/** @typedef {{topic: string, before?: Partition, after: Partition, change: number}} Move `change` is in pending records. */

/** @param {Report} report @param {Controls} controls */
export function askToReset(report, controls) {
  const {topics} = report.settings;
  const draft = {to: 'earliest', position: '', time: '', topic: '', partition: ''};
  /** @type {{of: string, moves?: Move[], error?: Problem} | undefined} */
  let preview;
  /** The preview, unless the form has changed since. */
  const fresh = () => preview?.of === JSON.stringify(draft) ? preview : undefined;

  function request() {
    const to = draft.to === 'position' ? {from: Number(draft.position)} : draft.to === 'time' ? {since: parseTime(draft.time)} : draft.to;
    const topic = topics.length === 1 && draft.partition ? topics[0] : draft.topic || undefined;
    return {to, topic, partition: topic && draft.partition ? Number(draft.partition) : undefined};
  }

  async function dryRun() {
    /** @type {NonNullable<typeof preview>} */
    const mine = preview = {of: JSON.stringify(draft)};
    try {
      const body = {...request(), dry_run: true};
      const before = await call('GET', consumerPath(report));
      mine.moves = movesBetween(before, await call('POST', consumerPath(report, 'reset'), {body}), body);
    } catch (error) {
      mine.error = asProblem(error);
    }
    redraw();
  }

  const digits = {inputmode: 'numeric', pattern: '[0-9]{1,15}', title: 'A whole number'};
  confirmChange({
    title: `Reset ${controls.name}`,
    verb: 'Reset',
    view: () => [
      form('filters', dryRun,
        field('Move to', select(draft, 'to', [['earliest', 'The earliest record'], ['latest', 'The end'], ['position', 'A position'], ['time', 'A time']])),
        draft.to === 'position' && field('First position to deliver', textInput(draft, 'position', {...digits, required: true})),
        draft.to === 'time' && field('Time (UTC)', textInput(draft, 'time', {placeholder: '2026-01-05 10:00', required: true})),
        topics.length > 1 && field('Topic', select(draft, 'topic', [['', 'All'], ...topics.map(t => /** @type {[string, string]} */ ([t, t]))])),
        (topics.length === 1 || draft.topic) && field('Partition', textInput(draft, 'partition', {...digits, placeholder: 'All'})),
        h('div.actions', h('button.primary', 'Preview'))),
      previewView(fresh()),
    ],
    ready: () => Boolean(fresh()?.moves),
    risk: refusal => report.type === 'projection' && (refusal?.field === 'force' || Boolean(fresh()?.moves?.some(m => m.change > 0))) &&
      'Apply those records twice. A rebuild would not.',
    async run(force) {
      await controls.send('reset', {body: {...request(), force}});
      return `Reset ${controls.name}.`;
    },
  });
}

/**
 * @param {Report} now @param {Report} then @param {{topic?: string, partition?: number}} scope
 * @returns {Move[]}
 */
function movesBetween(now, then, {topic, partition}) {
  const befores = new Map(partitionsOf(now).map(p => [`${p.topic}/${p.partition}`, p]));
  return partitionsOf(then).filter(p => p.topic === (topic ?? p.topic) && p.partition === (partition ?? p.partition)).map(after => {
    const before = befores.get(`${after.topic}/${after.partition}`);
    const change = (after.pending ?? 0) - (before?.pending ?? 0);
    // What was appended between the two reports is no replay.
    return {topic: after.topic, before, after, change: change > 0 && after.checkpoint >= (before?.checkpoint ?? 0) ? 0 : change};
  });
}

/** @param {{moves?: Move[], error?: Problem}} [preview] @returns {View} */
function previewView(preview) {
  if (!preview) return h('p.muted', 'Preview shows what would change, and changes nothing.');
  const {moves, error} = preview;
  if (error) return notice('bad', sentence(error));
  if (!moves) return h('p.loading', {role: 'status'}, 'Working it out…');
  const total = (/** @type {1 | -1} */ sign) => moves.reduce((sum, m) => sum + Math.max(sign * m.change, 0), 0);
  const effects = [total(1) && `${plural(total(1), 'record')} would be delivered again`, total(-1) && `${plural(total(-1), 'record')} would be passed over`].filter(Boolean);
  /** @param {View} before @param {View} after */
  const shift = (before, after) => [h('span.muted', before, ' → '), after];
  return [
    notice(effects.length ? 'warn' : 'info', `As of now, ${effects.join(', and ') || 'no record would be repeated or passed over'}.`),
    table([
      ['Topic', m => m.topic, 'wide'],
      ['Partition', m => m.after.partition, 'number'],
      ['Checkpoint', m => shift(m.before?.checkpoint, m.after.checkpoint), 'number'],
      ['Pending', m => shift(count(m.before?.pending), count(m.after.pending)), 'number'],
    ], moves, m => `${m.topic}/${m.after.partition}`),
  ];
}
