// The flow of events, as a graph from sources through Brokers and channels to subscribers.

import {call, poll} from './api.js';
import {card, empty, filterBox, h, serviceLink, show, svg, table} from './dom.js';
import {number} from './format.js';

const BOX = {least: 156, most: 216, height: 72, across: 36, down: 14, indent: 22};
const NARROW = 640;
const MOST_NODES = 200;

// Depth first from the nodes that nothing feeds. Wide, a node shares a row with its first child;
// narrow, each has a row of its own and is indented.
function layOut(nodes, edges, width) {
  const narrow = width < NARROW;
  const places = new Map();
  const children = new Map(nodes.map(node => [node.id, []]));
  edges.forEach(edge => children.get(edge.from).push(edge.to));
  const depths = new Map(nodes.map(node => [node.id, 0]));
  const fed = new Set(edges.map(edge => edge.to));
  const roots = [...nodes.filter(node => !fed.has(node.id)), ...nodes];
  const order = []; // each node after all that it feeds, which breaks loops
  let row = 0;

  function visit(id) {
    places.set(id, {row});
    const before = row;
    row += narrow ? 1 : 0;
    children.get(id).forEach(child => places.has(child) || visit(child));
    row = Math.max(row, before + 1);
    order.push(id);
  }
  roots.forEach(({id}) => places.has(id) || visit(id));

  const passed = new Set();
  for (const id of order.reverse()) {
    passed.add(id);
    for (const child of children.get(id).filter(next => !passed.has(next))) {
      depths.set(child, Math.max(depths.get(child), depths.get(id) + 1));
    }
  }
  const share = (width + BOX.across) / (Math.max(...depths.values()) + 1) - BOX.across;
  const boxWidth = Math.max(BOX.least, Math.min(BOX.most, Math.floor(share)));
  for (const [id, place] of places) {
    place.x = narrow ? Math.min(depths.get(id), 5) * BOX.indent :
      depths.get(id) * (boxWidth + BOX.across);
    place.y = place.row * (BOX.height + BOX.down);
    place.width = narrow ? width - place.x : boxWidth;
  }
  return {places, narrow, height: row * (BOX.height + BOX.down) - BOX.down};
}

function arrow(from, to, narrow, failures) {
  const [endX, endY] = [to.x - 5, to.y + BOX.height / 2];
  const [startX, startY] = [from.x + from.width, from.y + BOX.height / 2];
  const bend = BOX.across / 2;
  const line = narrow ? `M${from.x + 8} ${startY}V${endY}H${endX}` :
    `M${startX} ${startY}C${startX + bend} ${startY} ${endX - bend} ${endY} ${endX} ${endY}`;
  return [svg('path', {d: line, class: failures && 'failures'}),
          svg('path', {class: 'tip', d: `M${endX} ${endY - 3.5}l5 3.5l-5 3.5z`})];
}

function figures(node) {
  const shown = [
    [node.failed, 'failed', 'bad'], [node.dropped, 'dropped', 'bad'],
    [node.backlog, 'waiting', 'wait'], [node.deadLettered, 'dead', 'wait'],
    [node.delivered, 'delivered', 'faint'], [node.accepted, 'accepted', 'faint'],
  ].filter(([value, , tone]) => value > 0 || (value === 0 && tone === 'faint'));
  return shown.map(([value, word, tone], i) =>
    h('span', {class: tone}, i > 0 && ' · ', `${number(value)} ${word}`));
}

const box = (node, place) =>
  h('div', {class: `node${node.problem || node.failed ? ' troubled' : ''}`,
            style: {left: `${place.x}px`, top: `${place.y}px`, width: `${place.width}px`,
                    height: `${BOX.height}px`}},
    h('div', {class: 'faint'}, node.kind, node.namespace && ` · ${node.namespace}`),
    h('div', {class: 'name', title: node.name},
      node.knative ? serviceLink(node.namespace, node.name) : node.name),
    h('div', {}, figures(node)));

function graph(nodes, allEdges, width) {
  const ids = new Set(nodes.map(node => node.id));
  const edges = allEdges.filter(edge => ids.has(edge.from) && ids.has(edge.to));
  const {places, narrow, height} = layOut(nodes, edges, width);
  return h('div', {class: 'graph', style: {height: `${height}px`}},
           svg('svg', {height, 'aria-hidden': 'true'}, edges.map(edge =>
             arrow(places.get(edge.from), places.get(edge.to), narrow, edge.failures))),
           nodes.map(node => box(node, places.get(node.id))));
}

// The nodes that match, with all that feeds them and all that they feed.
function around({nodes, edges}, text) {
  const matches = nodes.filter(node => `${node.namespace}/${node.name}`.includes(text));
  const reach = (near, far) => {
    const found = new Set(matches.map(node => node.id));
    for (let size = 0; size < found.size;) {
      size = found.size;
      edges.filter(edge => found.has(edge[near])).forEach(edge => found.add(edge[far]));
    }
    return found;
  };
  const [below, above] = [reach('from', 'to'), reach('to', 'from')];
  return nodes.filter(node => below.has(node.id) || above.has(node.id));
}

export function eventsView(main, signal) {
  let flow = {nodes: [], edges: []};
  const summary = h('span', {class: 'faint'});
  const picture = h('div', {class: 'scroll'}, empty('Loading…'));
  const problems = h('div', {});
  const filter = filterBox(draw);
  main.append(h('div', {class: 'bar'}, h('h1', {}, 'Events'), summary, filter),
              card(null, picture), problems);

  function draw() {
    const nodes = around(flow, filter.value.trim().toLowerCase());
    const troubled = nodes.filter(node => node.problem).slice(0, MOST_NODES);
    filter.hidden = !flow.nodes.length;
    show(summary, nodes.length > MOST_NODES &&
      `The first ${MOST_NODES} of ${number(nodes.length)} parts. Filter to see others.`);
    const nothing =
      flow.nodes.length ? 'Nothing matches the filter.' : 'No Brokers or sources yet.';
    show(picture, nodes.length ?
      graph(nodes.slice(0, MOST_NODES), flow.edges, picture.clientWidth) : empty(nothing));
    show(problems, troubled.length > 0 && card('Problems', table([['Where'], ['What']],
      troubled.map(node => [`${node.kind} ${node.namespace}/${node.name}`, node.problem]))));
  }

  addEventListener('resize', draw, {signal});
  poll(signal, async () => {
    flow = await call('flow', {signal});
    draw();
  });
}
