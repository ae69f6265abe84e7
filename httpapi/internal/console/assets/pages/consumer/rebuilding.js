// Shows a projection's rebuild, and instances that are of another version.

import {h} from '../../lib/dom.js';
import {count, timestamp, plural} from '../../lib/format.js';
import {ownerCount, rebuildUnderWay} from '../../model/report.js';
import {card, command, notice} from '../../parts/widgets.js';

/** @import {Report} from '../../model/types.js' */

/** @param {Report} report */
export function rebuildCard(report) {
  const rebuild = rebuildUnderWay(report);
  if (!rebuild) return undefined;
  const {started, records, remaining, serving_version, incomplete} = rebuild, {tables = []} = report.settings;
  const obstacle = report.state === 'PAUSED' ? 'It is paused.' : report.halt ? 'It is halted.' : !ownerCount(report) && 'It waits for an instance.';
  return card('Rebuild under way', started && h('span.muted', `Since ${timestamp(started).slice(0, -4)} UTC`), h('div.rebuild',
    h('progress', {max: Math.max(records, 1), value: records - remaining, 'aria-label': 'Records replayed'}),
    h('p', `${count(records - remaining)} of ${plural(records, 'record')} replayed. `, obstacle && h('strong', obstacle)),
    tables.length > 0 && h('p.muted', `Until it ends, readers see the old ${tables.join(', ')}, `,
      serving_version ? `which version ${serving_version} keeps current.` : 'which nothing updates.'),
    incomplete && h('p', h('strong', 'Readers see incomplete read models,'), ' since its reset hook empties them in place.')));
}

/** @param {Report} report */
export function supersededNotice({superseded, settings: {version}}) {
  return superseded?.command && notice('bad',
    h('strong', `Only instances of version ${superseded.version} are there, and none of version ${version}. `),
    `Deploy version ${version}, or go to version ${superseded.version} with `, command(superseded.command.replace(/^logd /, '')), '.');
}
