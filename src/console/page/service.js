// One Service.

import {call, poll} from './api.js';
import {demandChart, waterfall} from './chart.js';
import {card, h, outsideLink, show} from './dom.js';
import {count, duration, number} from './format.js';
import {readLoad} from './load.js';
import {logPane} from './logs.js';
import {serviceState} from './services.js';
import {trafficPane} from './traffic.js';

const figures = load => h('dl', {class: 'figures'}, [
  ['Requests/s', number(load.rate)], ['Errors/s', number(load.errorRate)],
  ['Median', duration(load.median)], ['p99', duration(load.slowest)],
  ['Pods', load.pods], ['Waiting', load.waiting],
].map(([name, value]) => h('div', {}, h('dt', {}, name), h('dd', {}, value))));

const line = (label, text) => text && h('p', {}, h('strong', {}, `${label}: `), text);

const explanation = why => [
  line('Cause', why.cause),
  line('Fix', why.fix),
  line('Where', (why.chain || []).map(step => `${step.kind} ${step.name}`).join(' › ')),
  (why.revisions || []).map(revision => [
    h('p', {}, h('strong', {}, revision.name), ` has ${revision.percent}% of the traffic and `,
      [`${count(revision.pods, 'pod')}.`, revision.count, revision.stop].filter(Boolean).join(' ')),
    h('p', {class: 'faint'}, (revision.settings || [])
      .map(setting => `${setting.name} ${setting.value} (${setting.source})`).join(' · ')),
  ]),
];

export function serviceView(main, signal, namespace, name) {
  const path = `services/${namespace}/${name}`;
  const [title, numbers, chart, coldStart, why] = ['bar', '', '', '', 'why']
    .map(kind => h('div', {class: kind}));
  const traffic = trafficPane(path);
  const logs = logPane(namespace, signal);
  const body = [
    card(null, numbers, chart),
    h('div', {class: 'pair'}, card('Traffic', traffic.element), card('Last cold start', coldStart)),
    card('Why', why),
    card('Logs', logs.element),
  ];

  let histories = [];
  const drawChart = () => show(chart, demandChart(histories, chart.clientWidth));
  addEventListener('resize', drawChart, {signal});

  poll(signal, async () => {
    const [service, loadOf] = await Promise.all([call(path, {signal}), readLoad(signal)]);
    if (!title.isConnected) {
      main.append(title, ...body);
    }
    const load = loadOf(namespace, name);
    show(title, h('h1', {}, h('span', {class: 'faint'}, `${namespace} / `), name),
         serviceState(service.why.state, load), outsideLink(service.why.url));
    histories = service.revisions.map(revision => revision.history).filter(Boolean);
    show(numbers, figures(load));
    drawChart();
    show(coldStart, waterfall(histories));
    show(why, explanation(service.why));
    traffic.update(service);
    logs.update(service.containers);
  });
}
