// The small pieces that every page is made of.

import {nodeAddress} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {clip} from '../lib/format.js';

/** @import {Problem} from '../lib/api.js' */
/** @import {Props, View} from '../lib/dom.js' */
/** @typedef {'good' | 'warn' | 'bad' | 'info' | 'plain'} Tone */

/** @param {string} title @param {{parent?: [string, string], badges?: View, about?: View, actions?: View}} [parts] `parent` is a label and an address. */
export function pageHeader(title, {parent, badges, about, actions} = {}) {
  return h('header.page',
    h('div',
      h('div.title', parent && [h('a.parent', {href: parent[1]}, parent[0]), h('span.slash', {'aria-hidden': true}, '/')], h('h1', title), badges),
      about && h('p.muted', about)),
    actions && h('div.actions', actions));
}

/** @param {string} title @param {View} tools @param {...View} content */
export const card = (title, tools, ...content) =>
  h('section.card', {'aria-label': title}, h('header', h('h2', title), tools && h('div.actions', tools)), content);

/** @param {Tone} tone @param {View} text */
export const badge = (tone, text) => h('span.badge', {class: tone}, text);

/** @type {Record<string, Tone>} */
const stateTones = {RUNNING: 'good', OWNED: 'good', PAUSED: 'warn', ORPHANED: 'warn', HALTED: 'bad', REBUILDING: 'info'};

/** A consumer's or a partition's state. @param {string} state */
export const stateBadge = state => badge(stateTones[state] ?? 'plain', state[0] + state.slice(1).toLowerCase());

/** @param {Tone} tone @param {...View} content */
export const notice = (tone, ...content) => h('div.notice', {class: tone, role: tone === 'bad' ? 'alert' : 'status'}, content);

/** @param {string} title @param {...View} hint */
export const empty = (title, ...hint) => h('div.empty', h('strong', title), hint.length > 0 && h('p', hint));

/** A row of headline figures. @param {...([label: string, value: View, hint?: View] | false)} figures */
export const stats = (...figures) =>
  h('dl.stats', figures.map(f => f && h('div', h('dt', f[0]), h('dd', f[1]), f[2] && h('dd.hint', f[2]))));

/** @param {([name: string, value: View] | false | '' | undefined)[]} pairs */
export const facts = pairs => h('dl.facts', pairs.map(pair => pair && h('div', h('dt', pair[0]), h('dd', pair[1]))));

/** More characters than any cell has room for. */
export const lineLength = 200;

/** The start of a user's text, for a table. @param {string} text @param {string} [tag] */
export const oneLine = (text, tag = 'code') => h(tag, clip(text, lineLength).replaceAll('\n', '↵'));

const isDefaultAddress = ['http://127.0.0.1:7400', 'http://localhost:7400'].includes(nodeAddress);

/** A command that works on this page's node. @param {string} words What follows "logd". */
export const command = words => h('code', `logd ${words}${isDefaultAddress ? '' : ` --addr ${nodeAddress}`}`);

/** @param {View[]} views */
export const commas = views => views.map((view, i) => [i > 0 && ', ', view]);

/**
 * A button that is `off` stays in the tab order, so that it keeps the focus when it becomes disabled.
 * @param {View} label @param {() => unknown} press @param {Props & {off?: boolean}} [props]
 */
export const button = (label, press, {off = false, ...props} = {}) =>
  h('button', {type: 'button', 'aria-disabled': off, onclick: () => off || press(), ...props}, label);

/** @param {string} name A class. @param {() => unknown} submit @param {...View} content */
export const form = (name, submit, ...content) => h('form', {
  class: name,
  onsubmit: (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  },
}, content);

/** @param {string} label @param {View} control */
export const field = (label, control) => h('label.field', h('span', label), control);

/** @param {Record<string, string>} draft @param {string} name */
const bindInput = (draft, name) => ({
  name, value: draft[name] ?? '',
  oninput: (/** @type {{target: HTMLInputElement}} */ event) => draft[name] = event.target.value,
});

/** Edits `draft[name]`. @param {Record<string, string>} draft @param {string} name @param {Props} [props] */
export const textInput = (draft, name, props) =>
  h('input', {...bindInput(draft, name), autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...props});

/** Edits `draft[name]`. @param {Record<string, string>} draft @param {string} name @param {[value: string, label: string][]} options */
export const select = (draft, name, options) =>
  h('select', bindInput(draft, name), options.map(([value, label]) => h('option', {key: value, value}, label)));

/** @param {boolean} checked @param {(checked: boolean) => unknown} set @param {Props} [props] */
export const checkbox = (checked, set, props) =>
  h('input', {type: 'checkbox', checked, onchange: (/** @type {{target: HTMLInputElement}} */ event) => set(event.target.checked), ...props});

/** An error's text, as a sentence. A name at its start keeps its case. @param {Problem} problem */
export const sentence = ({message}) => message.replace(/^[a-z]+ /, word => word[0].toUpperCase() + word.slice(1)).replace(/\.?$/, '.');

/**
 * Shows a reply, or why there is none.
 * @template T
 * @param {{data?: T, error?: Problem}} reply
 * @param {string} what As in "the topics".
 * @param {(data: T) => View} view
 * @returns {View}
 */
export function loaded({data, error}, what, view) {
  if (data !== undefined) {
    // The shell's banner already reports an unreachable node.
    return [error && error.code !== 'unreachable' && notice('warn', h('strong', 'This may be out of date. '), sentence(error)), view(data)];
  }
  if (!error) return h('p.loading', {role: 'status'}, `Loading ${what}…`);
  if (error.code === 'forbidden') return empty(`Your token may not see ${what}`, sentence(error));
  return h('div.failure', {role: 'alert'}, empty(`Could not load ${what}`, sentence(error), error.retryable && ' Trying again…'));
}
