// The overview's card for the archive: what it can restore, and how far it is behind.

import {h} from '../lib/dom.js';
import {age, bytes, count, seconds, timestamp} from '../lib/format.js';
import {table} from '../parts/table.js';
import {card, empty, facts} from '../parts/widgets.js';

/** @import {Archive, ArchivePoint} from '../model/types.js' */

/** @param {ArchivePoint} point */
const describe = ({time, position}) => `${timestamp(time).slice(0, 19)}, position ${count(position)}`;

/** @param {Archive} archive */
export function archiveCard({url, history, keep, lag, bytes: size, ranges}) {
  return card('Archive', undefined,
    facts([
      ['Folder', h('code', `${url.replace(/\/$/, '')}/${history}`)],
      ['Lag', seconds(lag) ? age(seconds(lag)) : 'None'],
      ['Keeps', age(seconds(keep))],
      ['Size', bytes(size)],
    ]),
    ranges.length ? table([
      ['Restorable from (UTC)', r => describe(r.from), 'prose'],
      ['Through', r => describe(r.through), 'prose'],
    ], ranges, r => String(r.from.index)) : empty('Nothing can be restored yet', 'The first base has not been uploaded.'));
}
