// Asks for a token.

import {h} from '../lib/dom.js';
import {brand} from '../parts/shell.js';
import {field, form, notice, sentence, textInput} from '../parts/widgets.js';

/** @import {Problem} from '../lib/api.js' */
/** @import {Page} from './index.js' */

/**
 * @param {Problem | undefined} refusal Why the node has just refused a token.
 * @param {(token: string) => void} signIn
 * @returns {Page}
 */
export function signInPage(refusal, signIn) {
  const draft = {token: ''};
  let errorText = refusal ? sentence(refusal) : '';

  function submit() {
    const token = draft.token.trim();
    if (/^[!-~]+$/.test(token)) signIn(token);
    else errorText = 'A token has no spaces and no characters beyond ASCII. Paste only the secret.';
  }

  return {
    title: 'Sign in',
    view: () => h('main.signin', form('card', submit,
      brand(),
      h('h1', 'This node needs a token'),
      errorText && notice('bad', errorText),
      field('Token', textInput(draft, 'token', {type: 'password', required: true})),
      h('button.primary', 'Sign in'),
      h('p.muted', 'It is kept until you close this tab, and sent only to this node. ', h('code', 'logd token create'), ' makes one.'))),
  };
}
