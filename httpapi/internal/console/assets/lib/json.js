// Works on JSON as text. Parsing a record's value would round its large numbers,
// reorder its numeric keys and drop its repeated ones.

const token = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;

/** @param {string} text A token. @returns {number} How it changes the depth. */
const nesting = text => text === '{' || text === '[' ? 1 : text === '}' || text === ']' ? -1 : 0;

/**
 * Parses a reply of the API, but leaves each record's `value` as its JSON text.
 * @param {string} text
 * @returns {any}
 */
export function parseReply(text) {
  if (!text.includes('"value"')) return JSON.parse(text);
  let quoted = '', copied = 0, previous = '';
  // The field being skipped. Headers are skipped too, since one may be named "value".
  let field = '', start = 0, depth = 0;
  for (const {0: next, index} of text.matchAll(token)) {
    if (field) {
      depth += nesting(next);
      if (depth > 0) continue;
      if (field === '"value"') {
        quoted += text.slice(copied, start) + JSON.stringify(text.slice(start, index + next.length).trim());
        copied = index + next.length;
      }
      field = '';
    } else if (next === ':' && ['"value"', '"headers"', '"header_list"'].includes(previous)) {
      field = previous;
      start = index + 1;
    }
    previous = next;
  }
  return JSON.parse(quoted + text.slice(copied));
}

/** Deeper levels are indented no further. */
const maxIndent = 24;

/**
 * Indents JSON, and keeps every token as it was written.
 * @param {string} text
 * @returns {Generator<{kind: 'name' | 'string' | 'literal' | 'layout', text: string}>}
 */
export function* indent(text) {
  const colon = /\s*:/y;
  let depth = 0, previous = '';
  for (const {0: next, index} of text.matchAll(token)) {
    const opened = nesting(previous) > 0, closes = nesting(next) < 0;
    if (closes) depth--;
    if (opened !== closes || previous === ',') yield {kind: 'layout', text: '\n' + '  '.repeat(Math.min(depth, maxIndent))};
    if (nesting(next) > 0) depth++;
    colon.lastIndex = index + next.length;
    if (next[0] === '"') yield {kind: colon.test(text) ? 'name' : 'string', text: next};
    else if (next === ':') yield {kind: 'layout', text: ': '};
    else yield {kind: next === ',' || nesting(next) ? 'layout' : 'literal', text: next};
    previous = next;
  }
}
