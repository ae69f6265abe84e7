// Shows which instance owns which partition.

import {call} from '../../lib/api.js';
import {h} from '../../lib/dom.js';
import {compact, count, plural} from '../../lib/format.js';
import {watch} from '../../lib/watch.js';
import {consumerName, partitionsOf} from '../../model/report.js';
import {card, empty} from '../../parts/widgets.js';

/** @import {View} from '../../lib/dom.js' */
/** @import {Watched} from '../../lib/watch.js' */
/** @import {Halt, Instance, Partition, Report} from '../../model/types.js' */
/** @typedef {{title: string, note: string, owned: boolean, partitions: (Partition & {topic: string})[]}} Owner */

/** @param {AbortSignal} signal @returns {(report: Report) => View} */
export function ownersCard(signal) {
  /** A report leaves out the instances that own nothing. @type {Watched<Instance[]>} */
  const instances = watch(signal, async () => (await call('GET', ['instances'], {signal})).instances);
  return report => {
    const owners = ownersOf(report, instances.data ?? []);
    return card('Who owns what', h('span.muted', 'Partitions, with their pending records'),
      owners.length ? h('ul.lanes', owners.map(owner => ownerView(owner, report))) : empty('It has no partitions', report.topics.length ? 'Its topics are gone.' : 'It has named no topic.'));
  };
}

/** @param {Report} report @param {Instance[]} instances */
function ownersOf(report, instances) {
  /** @type {Map<string, Owner>} */
  const owners = new Map();
  for (const {instance, host, consumers} of instances) {
    if (!consumers.some(key => consumerName(key) === consumerName(report))) continue;
    owners.set(`OWNED ${instance}`, {title: instance, note: host, owned: true, partitions: []});
  }
  for (const p of partitionsOf(report)) {
    const id = `${p.state} ${p.instance}`, owned = p.state === 'OWNED';
    const owner = owners.get(id) ?? {
      title: owned ? p.instance ?? '' : 'No owner', owned, partitions: [],
      note: owned ? p.host ?? '' : p.state === 'ORPHANED' ? `${p.instance} went silent` : 'unclaimed',
    };
    owners.set(id, owner);
    owner.partitions.push(p);
  }
  return [...owners.values()].sort((a, b) => Number(a.owned) - Number(b.owned) || a.title.localeCompare(b.title));
}

/** @param {Owner} owner @param {Report} report */
function ownerView({title, note, owned, partitions}, {topics, halt}) {
  return h('li', {key: `${owned} ${title} ${note}`, class: !owned && 'unowned'},
    h('div.owner', h('strong', title), h('span.muted', note)),
    h('div', !partitions.length && h('span.muted', 'Idle: it owns nothing'), topics.map(({topic}) => {
      const own = partitions.filter(p => p.topic === topic);
      return own.length > 0 && [topics.length > 1 && h('p.muted', topic), h('ul.tiles', own.map(p => tile(p, halt)))];
    })));
}

/** @param {Partition & {topic: string}} p @param {Halt} [halt] */
function tile({topic, partition, pending}, halt) {
  const halted = (halt?.reason === 'poison' || halt?.reason === 'gap') && halt.topic === topic && halt.partition === partition;
  const label = `Partition ${partition} of ${topic}: ${pending === null ? count(pending) : plural(pending, 'record')} pending${halted ? ', halted' : ''}`;
  return h('li', {key: partition, class: halted ? 'bad' : pending !== 0 && 'busy', title: label, 'aria-label': label},
    h('strong', partition), h('span', halted ? 'halt' : compact(pending)));
}
