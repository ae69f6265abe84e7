// The keyboard's shortcuts. Everything can also be reached with Tab.

import {go} from '../lib/address.js';
import {h} from '../lib/dom.js';
import {closeDialog, openDialog} from './dialog.js';
import {button} from './widgets.js';

/** The console's sections, each with the key that follows "g". */
export const sections = [
  {label: 'Overview', path: '', key: 'o'},
  {label: 'Topics', path: 'topics', key: 't'},
  {label: 'Consumers', path: 'consumers', key: 'c'},
  {label: 'Queues', path: 'queues', key: 'q'},
];

/** @type {Record<string, [meaning: string, run: () => void]>} */
const keys = {
  '/': ['Search or filter', () => /** @type {HTMLElement | null} */ (document.querySelector('main input[type=search]'))?.focus()],
  j: ['Next row', () => stepRows(1)],
  k: ['Previous row', () => stepRows(-1)],
  '?': ['This list', showShortcuts],
};

let afterG = false;

/** @param {KeyboardEvent} event */
export function onShortcut(event) {
  const typing = /** @type {Element} */ (event.target).closest('input:not([type=checkbox]), select, dialog');
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const section = afterG && sections.find(({key}) => key === event.key);
  afterG = event.key === 'g';
  if (section) go(`#/${section.path}`);
  else if (Object.hasOwn(keys, event.key)) keys[event.key][1]();
  else return;
  event.preventDefault();
}

/** @param {1 | -1} step */
function stepRows(step) {
  const rows = [...document.querySelectorAll('main .row')].filter(row => row.querySelector('a, button'));
  const here = document.activeElement?.closest('.row, .detail');
  const at = rows.findIndex(row => row === (here?.matches('.detail') ? here.previousElementSibling : here));
  /** @type {HTMLElement | undefined} */ (rows[at < 0 ? 0 : at + step]?.querySelector('a, button') ?? undefined)?.focus();
}

export function showShortcuts() {
  const list = [
    ...sections.map(({label, key}) => [`g ${key}`, label]),
    ...Object.entries(keys).map(([key, [meaning]]) => [key, meaning]),
    ['Enter', 'Open the row'], ['← →', 'Move along a chart'], ['Esc', 'Close a dialog'],
  ];
  openDialog('Keyboard shortcuts', () => [
    h('dl.shortcuts', list.map(([press, meaning]) => h('div', h('dt', press.split(' ').map(key => h('kbd', key))), h('dd', meaning)))),
    h('footer', button('Close', closeDialog)),
  ]);
}
