// Starts the console, and shows the page that the address names.

import {currentAddress} from './lib/address.js';
import {hasToken, session, setToken} from './lib/api.js';
import {focusPage, h, mount, redraw} from './lib/dom.js';
import {succession} from './lib/watch.js';
import {World} from './model/world.js';
import {openPage} from './pages/index.js';
import {signInPage} from './pages/signin.js';
import {closeDialog, dialogView} from './parts/dialog.js';
import {shell, windowTitle} from './parts/shell.js';
import {onShortcut} from './parts/shortcuts.js';
import {dismissToast, toastView} from './parts/toast.js';

/** @import {Problem} from './lib/api.js' */
/** @import {Page} from './pages/index.js' */

const nextWorld = succession(), nextPage = succession();
/** It is absent while the user is asked for a token. @type {World | undefined} */
let world;
/** @type {Page} */
let page;
/** The path that `page` was opened for. @type {string | undefined} */
let opened;

/** Begins afresh, so that nothing which one token saw is left for the next. @param {string} [token] */
function connect(token) {
  if (token !== undefined) setToken(token);
  world = new World(nextWorld());
  opened = undefined;
  navigate();
}

/** @param {Problem} [refusal] Of the token that was tried, if any. */
function askForToken(refusal) {
  nextWorld();
  nextPage();
  setToken('');
  closeDialog();
  dismissToast();
  world = undefined;
  page = signInPage(refusal, connect);
  redraw();
  queueMicrotask(() => document.querySelector('input')?.focus());
}

function navigate() {
  if (!world) return;
  const {path, query} = currentAddress();
  closeDialog();
  redraw();
  if (opened !== path.join('/')) {
    if (opened !== undefined) queueMicrotask(() => {
      scrollTo(0, 0);
      focusPage();
    });
    opened = path.join('/');
    page = openPage(path, world, nextPage());
  }
  page.show?.(query);
}

function view() {
  document.title = windowTitle(page, world);
  if (!world) return page.view();
  // Until the node has answered once, nobody knows whether it wants a token.
  if (!world.cluster.data && !world.cluster.error) return h('p.loading', {role: 'status'}, 'Connecting…');
  return [shell(world, page, hasToken() ? () => askForToken() : undefined), dialogView(), toastView()];
}

session.addEventListener('refused', event => world && askForToken(hasToken() ? /** @type {CustomEvent} */ (event).detail : undefined));
addEventListener('hashchange', navigate);
addEventListener('keydown', event => world && onShortcut(event));
connect();
mount(/** @type {Element} */ (document.getElementById('app')), view);
