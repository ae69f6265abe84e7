// Draws a consumer's backlog over time.

import {h} from '../lib/dom.js';
import {age, timeOfDay, compact, count} from '../lib/format.js';
import {trendSpan} from '../model/trends.js';
import {button, card} from './widgets.js';

/** @import {Sample} from '../model/trends.js' */
/** @typedef {'pending' | 'lag' | 'behind'} Figure */

/** @type {Record<Figure, {label: string, format: (n: number | null) => string, tick: (n: number) => string}>} */
const figures = {
  pending: {label: 'Records', format: n => `${count(n)} pending`, tick: compact},
  lag: {label: 'Positions', format: n => `a lag of ${count(n)}`, tick: compact},
  behind: {label: 'Time', format: n => `${age(n)} behind`, tick: age},
};

/** The chart's time spans, in milliseconds. It moves to the next as samples accumulate. */
const spans = [60_000, 120_000, 300_000, trendSpan];
const maxSampleGap = 70_000;

/**
 * Places samples in a box of 100 by 100 that ends now.
 * @param {Sample[]} all @param {Figure} figure
 */
function plot(all, figure) {
  const now = Math.max(Date.now(), all.at(-1)?.at ?? 0);
  const span = spans.find(span => now - (all[0]?.at ?? now) <= span * 1.1) ?? trendSpan;
  const samples = all.filter(s => now - s.at <= span);
  const top = roundUp(Math.max(...samples.map(s => s[figure] ?? 0)), figure === 'behind');
  const points = samples.map(sample => ({sample, x: 100 - (now - sample.at) / span * 100, y: 100 - (sample[figure] ?? 0) / top * 100}));

  // The line breaks where nothing is known. A background tab still polls once a minute.
  const runs = [/** @type {typeof points} */ ([])];
  points.forEach((point, i) => {
    if (point.sample[figure] === null || (i && point.sample.at - samples[i - 1].at > maxSampleGap)) runs.push([]);
    if (point.sample[figure] !== null) runs.at(-1)?.push(point);
  });
  const shapes = runs.filter(run => run.length).flatMap(run => {
    const line = `M${[run[0], ...run].map(p => `${p.x.toFixed(2)},${p.y.toFixed(2)}`).join('L')}`;
    return [h('path.area', {d: `${line}V100H${run[0].x.toFixed(2)}Z`}), h('path.line', {d: line})];
  });
  return {span, top, points, svg: h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': true}, shapes)};
}

/** A round figure at or above `n`, whose half is round too. @param {number} n @param {boolean} isSeconds */
function roundUp(n, isSeconds) {
  const unit = isSeconds ? [86400, 3600, 60].find(unit => n > unit) ?? 1 : 1;
  const power = 10 ** Math.floor(Math.log10(Math.max(n / unit, 1)));
  return unit * power * ([2, 4, 6, 8].find(step => step * power * unit >= n) ?? 10);
}

/** The pending records, small enough for a table. @param {Sample[]} samples */
export const sparkline = samples => h('span.sparkline', plot(samples, 'pending').svg);

export class LagChart {
  /** @type {Figure} */
  #figure = 'pending';
  /** The time of the sample that is pointed at. @type {number | undefined} */
  #pointed;

  /** @param {Sample[]} samples */
  view(samples) {
    const {format, tick} = figures[this.#figure];
    const {span, top, points, svg} = plot(samples, this.#figure);
    const pointed = points.findIndex(p => p.sample.at === this.#pointed);
    const index = pointed < 0 ? points.length - 1 : pointed, point = points.at(index);
    const reading = point ? `${format(point.sample[this.#figure])} at ${timeOfDay(point.sample.at)} UTC` : 'No sample yet';

    /** @param {PointerEvent & {currentTarget: Element}} event */
    const onpointermove = ({clientX, currentTarget}) => {
      const box = currentTarget.getBoundingClientRect(), x = (clientX - box.left) / box.width * 100;
      this.#pointed = points.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x))[0]?.sample.at;
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = ({key}) => {
      if (key === 'ArrowLeft') this.#pointed = points[Math.max(index - 1, 0)]?.sample.at;
      if (key === 'ArrowRight') this.#pointed = points[index + 1]?.sample.at;
    };
    const release = () => this.#pointed = undefined;

    const choices = /** @type {Figure[]} */ (Object.keys(figures)).map(figure =>
      button(figures[figure].label, () => this.#figure = figure, {'aria-pressed': figure === this.#figure}));
    return card('Lag', h('div.segments', {role: 'group', 'aria-label': 'Measure lag in'}, choices),
      h('div.chart',
        h('div.ticks', {'aria-hidden': true}, [top, top / 2, 0].map(n => h('span', tick(n)))),
        h('div.plot', {
          tabindex: 0, role: 'slider', 'aria-label': 'Lag over time', 'aria-valuetext': reading,
          'aria-valuemin': 0, 'aria-valuemax': Math.max(points.length - 1, 0), 'aria-valuenow': Math.max(index, 0),
          onpointermove, onkeydown, onpointerleave: release, onblur: release,
        }, svg, point && point.sample[this.#figure] !== null && h('span.dot', {'--x': `${point.x}%`, '--y': `${point.y}%`}),
        points.length < 5 && h('span.hint', 'The chart fills while the console is open')),
        h('div.times', h('span', `${age(span / 1000)} ago`), h('span.reading', reading), h('span', 'now'))));
  }
}
