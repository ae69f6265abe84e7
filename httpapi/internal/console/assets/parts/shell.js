// What surrounds every page: the navigation, and the node's status.

import {currentAddress} from '../lib/address.js';
import {focusPage, h} from '../lib/dom.js';
import {timeOfDay} from '../lib/format.js';
import {findings} from '../model/health.js';
import {sections, showShortcuts} from './shortcuts.js';
import {themeButton} from './theme.js';
import {button, command, notice, sentence} from './widgets.js';

/** @import {Cluster} from '../model/types.js' */
/** @import {Store} from '../model/store.js' */
/** @import {Page} from '../pages/index.js' */

export const brand = () => h('span.brand', h('img', {src: 'icon.svg', alt: '', width: 24, height: 24}), 'logd');

/** Puts the number of faults in the title, so that a background tab shows it. @param {Page} page @param {Store} [store] */
export function windowTitle(page, store) {
  const faults = store ? findings(store).filter(f => f.tone === 'bad').length : 0;
  return `${store?.down ? '(down) ' : faults ? `(${faults}) ` : ''}${page.title} · logd`;
}

/** @param {Store} store @param {Page} page @param {() => void} [signOut] */
export function shell(store, page, signOut) {
  const {path} = currentAddress();
  return h('div.shell', {class: store.down && 'down'},
    button('Skip to the content', focusPage, {class: 'skip'}),
    h('header.top',
      brand(),
      h('nav', {'aria-label': 'Sections'}, sections.map(section => h('a',
        {href: `#/${section.path}`, 'aria-current': section.path === (path[0] ?? '') ? 'page' : undefined},
        section.label, haltedCount(store, section.path)))),
      h('div.tools',
        connectionStatus(store),
        themeButton(),
        button('Shortcuts', showShortcuts, {class: 'quiet wide', 'aria-keyshortcuts': '?'}),
        signOut && button('Sign out', signOut, {class: 'quiet'}))),
    h('div.banner', banner(store)),
    h('main', {key: path.join('/'), tabindex: -1, 'aria-label': page.title}, page.view()));
}

/** @param {Store} store @param {string} section */
function haltedCount(store, section) {
  const halted = (store.consumers.data ?? []).filter(r => r.halt && section === (r.type === 'queue' ? 'queues' : 'consumers')).length;
  return halted > 0 && h('span.tally', halted, h('span.unseen', ' halted'));
}

/** @param {Store} store */
function connectionStatus({cluster, down}) {
  const text = down ? 'No answer' : cluster.error ? 'Not updating' : `Live from ${cluster.data?.name}`;
  return h('span.pulse', {class: cluster.error ? 'bad' : 'good', title: text}, h('span', text));
}

/** @param {Store} store */
function banner({cluster: {data, error, at}, down, leaderless}) {
  if (error) {
    return notice('bad',
      down ? h('strong', data ? `${data.name}, which serves this page, is not answering. ` : 'The node is not answering. ') : `${sentence(error)} `,
      data && `What you see is from ${timeOfDay(at)} UTC. `,
      error.retryable && [data && nextSteps(data), 'The console keeps trying.']);
  }
  if (!leaderless) return undefined;
  return data?.cluster_id ?
    notice('bad', h('strong', 'This node knows no leader. '), 'Nothing can be changed through it. Records come from its own copy, which may be behind.') :
    notice('bad', h('strong', 'This node is not in a cluster yet. '), 'Start its peers, and run ', command('cluster init'), '.');
}

/** A cluster knows its members' hosts, but not the ports at which they serve clients. @param {Cluster} cluster */
function nextSteps({name, members}) {
  const others = members.filter(m => m.name !== name).map(m => `${m.name} at ${m.address.replace(/:\d+$/, '')}`);
  return others.length ? `Go on with the console of ${others.join(' or ')}, or start ${name} again. ` : `Start ${name} again. `;
}
