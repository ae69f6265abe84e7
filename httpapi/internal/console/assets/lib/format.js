// Formats numbers and times for people. Times are in UTC, as in the API and the logs.

/** Shown for a figure that is absent or could not be read. */
export const none = '—';

const whole = new Intl.NumberFormat('en-US', {maximumFractionDigits: 0});
const brief = new Intl.NumberFormat('en-US', {notation: 'compact', maximumFractionDigits: 1});

/** @param {number | null | undefined} n */
export const count = n => n == null ? none : whole.format(n);

/** As in "12.3K". @param {number | null | undefined} n */
export const compact = n => n == null ? none : brief.format(n);

/** As in "1 record" and "2 records". @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

/** @type {Record<string, number>} */
const unitSeconds = {d: 86400, h: 3600, m: 60, s: 1, ms: 1e-3, us: 1e-6, µs: 1e-6, ns: 1e-9};

/** Reads a duration of the API, such as "1m30s". @param {string} duration */
export function seconds(duration) {
  return [...duration.matchAll(/([\d.]+)([a-zµ]+)/g)].reduce((sum, [, n, unit]) => sum + Number(n) * unitSeconds[unit], 0);
}

/** As in "3m 20s". @param {number | null} s Seconds. */
export function age(s) {
  if (s === null) return none;
  if (s < 10) return `${Number(s.toFixed(1))}s`;
  if (s < 60) return `${Math.floor(s)}s`;
  const [large, small] = s < 3600 ? 'ms' : s < 86400 ? 'hm' : 'dh';
  const rest = Math.floor(s % unitSeconds[large] / unitSeconds[small]);
  return `${Math.floor(s / unitSeconds[large])}${large}${rest ? ` ${rest}${small}` : ''}`;
}

/** As in "2026-01-05 10:00:00.123". @param {string | number} time */
export const timestamp = time => new Date(time).toISOString().replace('T', ' ').slice(0, -1);

/** As in "10:00:00". @param {number} time */
export const timeOfDay = time => timestamp(time).slice(11, 19);

/** @param {string} text @param {number} length */
export const clip = (text, length) => text.length > length ? text.slice(0, length) + '…' : text;
