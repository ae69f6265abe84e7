// What surrounds every page: the navigation, and word of the node's health.

import {currentAddress} from '../lib/address.js';
import {focusPage, h} from '../lib/dom.js';
import {clock} from '../lib/format.js';
import {findings} from '../model/health.js';
import {sections, showShortcuts} from './shortcuts.js';
import {themeButton} from './theme.js';
import {button, command, notice, sentence} from './widgets.js';

/** @import {Cluster} from '../model/types.js' */
/** @import {World} from '../model/world.js' */
/** @import {Page} from '../pages/index.js' */

export const brand = () => h('span.brand', h('img', {src: 'icon.svg', alt: '', width: 24, height: 24}), 'logd');

/** Shows trouble on a tab that is in the background. @param {Page} page @param {World} [world] */
export function windowTitle(page, world) {
  const faults = world ? findings(world).filter(f => f.tone === 'bad').length : 0;
  return `${world?.down ? '(down) ' : faults ? `(${faults}) ` : ''}${page.title} · logd`;
}

/** @param {World} world @param {Page} page @param {() => void} [signOut] */
export function shell(world, page, signOut) {
  const {path} = currentAddress();
  return h('div.shell', {class: world.down && 'down'},
    button('Skip to the content', focusPage, {class: 'skip'}),
    h('header.top',
      brand(),
      h('nav', {'aria-label': 'Sections'}, sections.map(section => h('a',
        {href: `#/${section.path}`, 'aria-current': section.path === (path[0] ?? '') ? 'page' : undefined},
        section.label, haltedCount(world, section.path)))),
      h('div.tools',
        pulse(world),
        themeButton(),
        button('Shortcuts', showShortcuts, {class: 'quiet wide', 'aria-keyshortcuts': '?'}),
        signOut && button('Sign out', signOut, {class: 'quiet'}))),
    h('div.banner', banner(world)),
    h('main', {key: path.join('/'), tabindex: -1, 'aria-label': page.title}, page.view()));
}

/** @param {World} world @param {string} section */
function haltedCount(world, section) {
  const halted = (world.consumers.data ?? []).filter(r => r.halt && section === (r.type === 'queue' ? 'queues' : 'consumers')).length;
  return halted > 0 && h('span.tally', halted, h('span.unseen', ' halted'));
}

/** @param {World} world */
function pulse({cluster, down}) {
  const text = down ? 'No answer' : cluster.error ? 'Not updating' : `Live from ${cluster.data?.name}`;
  return h('span.pulse', {class: cluster.error ? 'bad' : 'good', title: text}, h('span', text));
}

/** @param {World} world */
function banner({cluster: {data, error, at}, down, leaderless}) {
  if (error) {
    return notice('bad',
      down ? h('strong', data ? `${data.name}, which serves this page, is not answering. ` : 'The node is not answering. ') : `${sentence(error)} `,
      data && `What you see is from ${clock(at)} UTC. `,
      error.passing && [data && wayOn(data), 'The console keeps trying.']);
  }
  if (!leaderless) return undefined;
  return data?.cluster_id ?
    notice('bad', h('strong', 'This node knows no leader. '), 'Nothing can be changed through it. Records come from its own copy, which may be behind.') :
    notice('bad', h('strong', 'This node is not in a cluster yet. '), 'Start its peers, and run ', command('cluster init'), '.');
}

/** A cluster knows its members' hosts, but not the ports at which they serve clients. @param {Cluster} cluster */
function wayOn({name, members}) {
  const others = members.filter(m => m.name !== name).map(m => `${m.name} at ${m.address.replace(/:\d+$/, '')}`);
  return others.length ? `Go on with the console of ${others.join(' or ')}, or start ${name} again. ` : `Start ${name} again. `;
}
