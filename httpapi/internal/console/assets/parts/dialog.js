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

/** The browser returns the focus to whatever opened the dialog. */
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
 * @property {string} verb The label of the confirming button.
 * @property {() => View} view Says what will happen.
 * @property {(force: boolean) => Promise<string>} run Makes the change, and returns the message to show.
 * @property {() => boolean} [ready]
 * @property {(refusal?: Problem) => string | false} [risk] Names a risk that the user must accept, which sets `force`.
 */

/** Asks before a change, and stays open if it is refused. @param {Change} change */
export function confirmChange({title, verb, view, run, ready = () => true, risk = () => false}) {
  let busy = false, accepted = '';
  /** @type {Problem | undefined} */
  let refusal;

  async function submit() {
    const dialog = current, force = Boolean(risk(refusal));
    busy = true;
    try {
      toast('good', await run(force));
      if (current === dialog) closeDialog();
    } catch (error) {
      refusal = asProblem(error);
      if (current !== dialog) toast('bad', sentence(refusal));
    }
    busy = false;
    redraw();
  }

  openDialog(title, () => {
    const warning = risk(refusal);
    if (!warning) accepted = ''; // The user must accept the risk again for each preview.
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
