// Starts the console, and shows the page that the address names.

import {currentAddress} from './lib/address.js';
import {hasToken, session, setToken} from './lib/api.js';
import {focusPage, h, mount, redraw} from './lib/dom.js';
import {abortSequence} from './lib/watch.js';
import {Store} from './model/store.js';
import {openPage} from './pages/index.js';
import {signInPage} from './pages/signin.js';
import {closeDialog, dialogView} from './parts/dialog.js';
import {shell, windowTitle} from './parts/shell.js';
import {onShortcut} from './parts/shortcuts.js';
import {dismissToast, toastView} from './parts/toast.js';

/** @import {Problem} from './lib/api.js' */
/** @import {Page} from './pages/index.js' */

const nextStore = abortSequence(), nextPage = abortSequence();
/** Undefined while the user is asked for a token. @type {Store | undefined} */
let store;
/** @type {Page} */
let page;
/** The path that `page` was opened for. @type {string | undefined} */
let opened;

/** Starts with empty state, so that data loaded with one token is not shown to the next. @param {string} [token] */
function connect(token) {
  if (token !== undefined) setToken(token);
  store = new Store(nextStore());
  opened = undefined;
  navigate();
}

/** @param {Problem} [refusal] Why the last token was refused, if one was tried. */
function askForToken(refusal) {
  nextStore();
  nextPage();
  setToken('');
  closeDialog();
  dismissToast();
  store = undefined;
  page = signInPage(refusal, connect);
  redraw();
  queueMicrotask(() => document.querySelector('input')?.focus());
}

function navigate() {
  if (!store) return;
  const {path, query} = currentAddress();
  closeDialog();
  redraw();
  if (opened !== path.join('/')) {
    if (opened !== undefined) queueMicrotask(() => {
      scrollTo(0, 0);
      focusPage();
    });
    opened = path.join('/');
    page = openPage(path, store, nextPage());
  }
  page.show?.(query);
}

function view() {
  document.title = windowTitle(page, store);
  if (!store) return page.view();
  // Until the node has answered once, it is not known whether it needs a token.
  if (!store.cluster.data && !store.cluster.error) return h('p.loading', {role: 'status'}, 'Connecting…');
  return [shell(store, page, hasToken() ? () => askForToken() : undefined), dialogView(), toastView()];
}

session.addEventListener('refused', event => store && askForToken(hasToken() ? /** @type {CustomEvent} */ (event).detail : undefined));
addEventListener('hashchange', navigate);
addEventListener('keydown', event => store && onShortcut(event));
connect();
mount(/** @type {Element} */ (document.getElementById('app')), view);
