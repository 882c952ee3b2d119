// Who holds each device, and who waits for it.

import {call, poll} from './api.js';
import {card, empty, h, show, state, table} from './dom.js';
import {count, duration} from './format.js';

const COLUMNS = [['Device'], ['Holder'], ['Waiting'], ['Sleeping', 'wide']];
const TONES = {serving: 'good', starting: 'wait', leaving: 'wait'};

const who = user =>
  [h('span', {class: 'faint'}, `${user.namespace} / `), user.revision || user.pod];

function row(device, now) {
  const since = user => h('span', {class: 'faint'},
                          ` for ${duration(Math.max(1000, now - Date.parse(user.since)))}`);
  const {holder, waiting = [], sleepers = []} = device;
  return [
    [device.name, h('div', {class: 'faint'}, device.product || device.resource)],
    holder ? [who(holder), h('div', {}, state(TONES[holder.state] || 'faint', holder.state),
                             since(holder))] : state('faint', 'free'),
    waiting.map(user => h('div', {}, who(user), since(user))),
    sleepers.map(user => h('div', {}, who(user))),
  ];
}

export function devicesView(main, signal) {
  const summary = h('span', {class: 'faint'});
  const list = card(null, empty('Loading…'));
  main.append(h('div', {class: 'bar'}, h('h1', {}, 'Devices'), summary), list);
  poll(signal, async () => {
    const {devices, time} = await call('devices', {signal});
    const held = devices.filter(device => device.holder).length;
    show(summary, devices.length > 0 && `${count(devices.length, 'device')}, ${held} in use`);
    show(list, devices.length ? table(COLUMNS, devices.map(device => row(device, time))) :
      empty('No devices. knap finds GPUs through the CDI specs in ', h('code', {}, '/etc/cdi')));
  });
}
