// Demand against pods over time, and the phases of a cold start. Both take the histories of a
// Service's revisions.

import {empty, h, svg} from './dom.js';
import {clock, duration, number} from './format.js';

const HEIGHT = 190;
const MARGIN = {top: 18, bottom: 22, side: 36};
const LEAST_SPAN_S = 60;
const GAP_S = 3; // without a point for longer than this, a revision was asleep

// One point for each second, summed over the revisions.
function combine(histories, from, to) {
  const points = Array.from({length: to - from + 1}, () => ({demand: 0, ready: 0, panic: false}));
  for (const {timeline} of histories) {
    timeline.forEach((point, i) => {
      const start = Math.floor(point.time / 1000);
      const next = timeline[i + 1] ? Math.floor(timeline[i + 1].time / 1000) : to + 1;
      for (const sum of points.slice(start - from, Math.min(next, start + GAP_S) - from)) {
        sum.demand += point.demand;
        sum.ready += point.ready;
        sum.panic = sum.panic || point.panic;
      }
    });
  }
  return points;
}

// A round top for an axis, whose half is a whole number too.
function axisTop(values) {
  const most = Math.max(2, ...values);
  const scale = 10 ** Math.floor(Math.log10(most));
  return [1, 2, 4, 6, 8, 10].map(step => step * scale).find(top => top >= most);
}

function panics(points) {
  const spans = [];
  points.forEach((point, i) => {
    if (point.panic && i > 0 && points[i - 1].panic) {
      spans[spans.length - 1].end = i;
    } else if (point.panic) {
      spans.push({start: i, end: i});
    }
  });
  return spans;
}

export function demandChart(histories, width) {
  const awake = histories.filter(history => history.timeline.length);
  if (!awake.length) {
    return empty('The request autoscaler has had nothing to do in the last ten minutes.');
  }
  const to = Math.floor(awake[0].time / 1000);
  const from = Math.min(to - LEAST_SPAN_S,
                        ...awake.map(({timeline}) => Math.floor(timeline[0].time / 1000) - 2));
  const points = combine(awake, from, to);
  const [left, right, bottom] = [MARGIN.side, width - MARGIN.side, HEIGHT - MARGIN.bottom];
  const x = second => (left + (right - left) * Math.min(second / (to - from), 1)).toFixed(1);
  const y = share => (bottom - (bottom - MARGIN.top) * share).toFixed(1);
  const mostDemand = axisTop(points.map(point => point.demand));
  const mostPods = axisTop(points.map(point => point.ready));
  const label = (atX, atY, anchor, text) =>
    svg('text', {x: atX, y: atY, 'text-anchor': anchor}, text);
  function coldStart({time, durationMs}) {
    const at = x(time / 1000 - from);
    return svg('line', {class: 'cold', x1: at, x2: at, y1: MARGIN.top - 8, y2: bottom},
               svg('title', {}, `Cold start: ${duration(durationMs)}`));
  }
  const unit = awake[0].metric === 'rps' ? 'Requests a second' : 'Open requests';

  return [
    svg('svg', {class: 'chart', height: HEIGHT, role: 'img', 'aria-label': `${unit} and pods`},
        [0, 0.5, 1].map(share => [
          svg('line', {class: 'grid', x1: left, x2: right, y1: y(share), y2: y(share)}),
          label(left - 6, Number(y(share)) + 4, 'end', number(mostDemand * share)),
          label(right + 6, Number(y(share)) + 4, 'start', number(mostPods * share)),
        ]),
        label(left, HEIGHT - 4, 'start', clock(from * 1000)),
        label(right, HEIGHT - 4, 'end', clock(to * 1000)),
        panics(points).map(({start, end}) =>
          svg('rect', {class: 'panic', x: x(start), width: x(end + 1) - x(start), y: MARGIN.top,
                       height: bottom - MARGIN.top})),
        awake.flatMap(history => history.coldStarts).filter(start => start.time >= from * 1000)
          .map(coldStart),
        svg('path', {class: 'pods', d: `M${left} ${bottom}` +
          points.map((point, i) => `H${x(i)}V${y(point.ready / mostPods)}`).join('')}),
        svg('path', {class: 'demand', d: 'M' +
          points.map((point, i) => `${x(i)} ${y(point.demand / mostDemand)}`).join('L')})),
    h('div', {class: 'bar legend'},
      h('span', {class: 'demand'}, `${unit} (left)`), h('span', {class: 'pods'}, 'Pods (right)'),
      h('span', {class: 'panic'}, 'Panic'), h('span', {class: 'cold'}, 'Cold start')),
  ];
}

export function waterfall(histories) {
  const [start] = histories.map(history => history.lastColdStart).filter(Boolean)
    .sort((a, b) => b.time - a.time);
  if (!start) {
    return empty('No recent cold start.');
  }
  const percent = ms => `${100 * ms / (start.durationMs || 1)}%`;
  return [
    h('p', {}, h('strong', {}, duration(start.durationMs)),
      h('span', {class: 'faint'}, ` · ${start.kind} · ${clock(start.time)}`)),
    h('div', {class: 'waterfall'}, start.phases.map(phase => [
      h('span', {}, phase.name),
      h('div', {}, h('div', {class: 'phase', style: {marginLeft: percent(phase.startMs),
                                                     width: percent(phase.durationMs)}})),
      h('span', {class: 'number'}, duration(phase.durationMs)),
    ])),
  ];
}
