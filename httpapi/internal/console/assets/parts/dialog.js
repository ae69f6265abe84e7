// The one modal dialog, and the confirmation that comes before a change.

import {asProblem} from '../lib/api.js';
import {h, redraw} from '../lib/dom.js';
import {toast} from './toast.js';
import {button, checkbox, notice, sentence} from './widgets.js';

/** @import {Problem} from '../lib/api.js' */
/** @import {View} from '../lib/dom.js' */

/** @type {{title: string, view: () => View} | undefined} */
let current;

const element = () => document.querySelector('dialog');

/** @param {string} title @param {() => View} view */
export function openDialog(title, view) {
  current = {title, view};
  redraw();
  queueMicrotask(() => element()?.showModal());
}

/** The browser gives the keyboard back to whatever opened the dialog. */
export function closeDialog() {
  element()?.close();
  current = undefined;
  redraw();
}

export const dialogView = () => current &&
  h('dialog', {'aria-labelledby': 'dialog-title', oncancel: closeDialog}, h('h2', {id: 'dialog-title'}, current.title), current.view());

/**
 * @typedef {object} Change
 * @property {string} title
 * @property {string} verb The label of the button that makes it.
 * @property {() => View} view Says what will happen.
 * @property {(force: boolean) => Promise<string>} run Makes it, and says what happened.
 * @property {() => boolean} [ready]
 * @property {(refusal?: Problem) => string | false} [risk] Names a risk that the user must accept, which sets `force`.
 */

/** Asks before a change, and stays open if it is refused. @param {Change} change */
export function confirmChange({title, verb, view, run, ready = () => true, risk = () => false}) {
  let busy = false, accepted = '';
  /** @type {Problem | undefined} */
  let refusal;

  async function submit() {
    const mine = current, force = Boolean(risk(refusal));
    busy = true;
    try {
      toast('good', await run(force));
      if (current === mine) closeDialog();
    } catch (error) {
      refusal = asProblem(error);
      if (current !== mine) toast('bad', sentence(refusal));
    }
    busy = false;
    redraw();
  }

  openDialog(title, () => {
    const warning = risk(refusal);
    if (!warning) accepted = ''; // Consent is to one preview, and not to the next.
    return [
      view(),
      refusal && notice('bad', sentence(refusal)),
      warning && h('label.accept', checkbox(accepted === warning, on => accepted = on ? warning : ''), warning),
      h('footer',
        button('Cancel', closeDialog),
        button(verb, submit, {class: 'danger', 'aria-busy': busy, off: busy || !ready() || Boolean(warning && accepted !== warning)})),
    ];
  });
}
