// The list of Services. It is read once, in pages, and then kept up to date by what has changed.

import {call, poll} from './api.js';
import {card, empty, filterBox, h, outsideLink, serviceLink, show, state, table} from './dom.js';
import {count, duration, number} from './format.js';
import {readLoad} from './load.js';

const PAGE = 50;
const COLUMNS = [
  ['Name'], ['Namespace', 'wide faint'], ['Status'], ['URL', 'wide'], ['Req/s', 'number'],
  ['Median', 'number wide'], ['p99', 'number'], ['Pods', 'number'],
];

const known = new Map();
let version = null;

async function catchUp(signal) {
  let since = version;
  let after = '';
  do {
    const query = new URLSearchParams(after || !since ? {after} : {since});
    const page = await call(`services?${query}`, {signal});
    if (page.fresh) {
      known.clear();
      version = null;
    }
    for (const service of page.services) {
      const key = `${service.namespace}/${service.name}`;
      if (service.gone) {
        known.delete(key);
      } else {
        known.set(key, service);
      }
    }
    since = after ? since : page.version;
    after = page.next;
  } while (after);
  version = since;
}

export function serviceState(readiness, load) {
  if (readiness !== 'ready') {
    return readiness === 'failed' ? state('bad', 'Failed') : state('wait', 'Waiting');
  }
  if (load.pods) {
    return state('good', 'Running');
  }
  return load.waiting ? state('wait', 'Waking') : state('faint', 'Asleep');
}

// What needs a look comes first, then what is awake.
const urgency = ({service, load}) =>
  ['failed', 'waiting', 'ready'].indexOf(service.state) + (load.pods || load.waiting ? 0 : 0.5);

const row = ({service, load}) => [
  serviceLink(service.namespace, service.name),
  service.namespace,
  [serviceState(service.state, load), h('div', {class: 'faint'}, service.reason)],
  outsideLink(service.url),
  load.requests ? number(load.rate) : h('span', {class: 'faint'}, 0),
  duration(load.median),
  duration(load.slowest),
  load.pods || h('span', {class: 'faint'}, 0),
];

export function servicesView(main, signal) {
  let all = [];
  let limit = PAGE;
  const summary = h('span', {class: 'faint'});
  const list = card(null, empty('Loading…'));
  const filter = filterBox(draw);
  main.append(h('div', {class: 'bar'}, h('h1', {}, 'Services'), summary, filter), list);

  function more() {
    limit *= 4;
    draw();
  }

  function draw() {
    const awake = all.filter(({load}) => load.pods).length;
    const found = all.filter(({key}) => key.includes(filter.value.trim().toLowerCase()));
    show(summary, all.length > 0 && `${count(all.length, 'Service')}, ${number(awake)} awake`);
    filter.hidden = !all.length;
    if (!all.length) {
      show(list, empty('No Services yet. Try ', h('code', {}, 'knap deploy NAME --image REF')));
    } else if (!found.length) {
      show(list, empty('No Service matches the filter.'));
    } else {
      show(list, table(COLUMNS, found.slice(0, limit).map(row)), found.length > limit &&
        h('div', {class: 'bar actions'}, h('button', {click: more}, 'Show more'),
          h('span', {class: 'faint'}, `${number(limit)} of ${number(found.length)}`)));
    }
  }

  poll(signal, async () => {
    const [loadOf] = await Promise.all([readLoad(signal), catchUp(signal)]);
    all = [...known].map(([key, service]) =>
      ({key, service, load: loadOf(service.namespace, service.name)}));
    all.sort((a, b) => urgency(a) - urgency(b) || (a.key < b.key ? -1 : 1));
    draw();
  });
}
