// Asks for a token.

import {h} from '../lib/dom.js';
import {brand} from '../parts/shell.js';
import {field, form, notice, textInput} from '../parts/widgets.js';

/** @import {Page} from './index.js' */

/**
 * @param {boolean} refused Whether the node has just refused a token.
 * @param {(token: string) => void} signIn
 * @returns {Page}
 */
export function signInPage(refused, signIn) {
  const draft = {token: ''};
  let complaint = refused ? 'The node does not know that token. It may have been revoked.' : '';

  function submit() {
    const token = draft.token.trim();
    if (/^[!-~]+$/.test(token)) signIn(token);
    else complaint = 'A token has no spaces and no characters beyond ASCII. Paste only the secret.';
  }

  return {
    title: 'Sign in',
    view: () => h('main.signin', form('card', submit,
      brand(),
      h('h1', 'This node needs a token'),
      complaint && notice('bad', complaint),
      field('Token', textInput(draft, 'token', {type: 'password', required: true})),
      h('button.primary', 'Sign in'),
      h('p.muted', 'It is kept until you close this tab, and sent only to this node. ', h('code', 'logd token create'), ' makes one.'))),
  };
}
