// Says how an action ended.

import {h, redraw} from '../lib/dom.js';
import {button} from './widgets.js';

const successTimeout = 6000;

/** @type {{tone: 'good' | 'warn' | 'bad', text: string} | undefined} */
let current;
let timer = 0;

export function dismissToast() {
  current = undefined;
  redraw();
}

/** Warnings and errors stay until they are dismissed. @param {'good' | 'warn' | 'bad'} tone @param {string} text */
export function toast(tone, text) {
  current = {tone, text};
  clearTimeout(timer);
  if (tone === 'good') timer = setTimeout(dismissToast, successTimeout);
  redraw();
}

export const toastView = () => h('div.toasts', {role: 'status'},
  current && h('div.toast', {class: current.tone}, h('span', current.text), button('Dismiss', dismissToast, {class: 'quiet'})));
