// What the user's token may do. The node enforces it; the console only hides what the node would refuse.

/** @import {Caller, Report} from './types.js' */

/** @param {Caller} caller @param {'read' | 'append' | 'consume' | 'admin'} right @param {string[]} topics */
function lacking(caller, right, topics) {
  const patterns = [...caller[right] ?? [], ...caller.admin ?? []];
  return topics.filter(topic => !patterns.some(p => p.endsWith('*') ? topic.startsWith(p.slice(0, -1)) : p === topic));
}

/** The topics that the caller may read. The name `*` stands for all. @param {Caller} caller @param {string[]} topics */
export const readable = (caller, topics) => topics.filter(topic => !lacking(caller, 'read', [topic]).length || !lacking(caller, 'consume', [topic]).length);

/** The topics and tables of a consumer on which the caller lacks the admin right. @param {Caller} caller @param {Report} report */
export const notManaged = (caller, {settings: {topics, tables = []}}) => lacking(caller, 'admin', [...topics, ...tables]);

/** The members of a group seek by resetting it, so resetting a group needs no admin right. @param {Caller} caller @param {Report} report */
export const mayReset = (caller, report) =>
  !(['group', 'kafka'].includes(report.type) ? lacking(caller, 'consume', report.settings.topics) : notManaged(caller, report)).length;
