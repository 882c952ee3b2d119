// The split of a Service's traffic, and the form that changes it.

import {call} from './api.js';
import {h, show, table} from './dom.js';

const COLUMNS = [['Revision'], ['Now', 'number'], ['Set to', 'number'], ['', 'number']];
const LATEST = '@latest';
const IDLE_SHOWN = 5;

const nameOf = target => target.revisionName || LATEST;

const shareOf = (targets, name) => targets.filter(target => nameOf(target) === name)
  .reduce((sum, target) => sum + (target.percent || 0), 0);

// Tags stay, with the share of their revision on its first target.
function targetsFor(old, shares) {
  const left = new Map(shares);
  const targets = old.map(target => {
    const percent = left.get(nameOf(target)) || 0;
    left.delete(nameOf(target));
    return {...target, percent};
  });
  for (const [name, percent] of left) {
    targets.push(name === LATEST ? {latestRevision: true, percent} : {revisionName: name, percent});
  }
  return targets.filter(target => target.percent || target.tag);
}

export function trafficPane(path) {
  const element = h('div', {});
  let service = null;
  let draft = null; // {base: the targets that it started from, shares}, while it is being edited
  let drawn = '';
  const note = h('span', {role: 'status'});
  const apply = h('button', {class: 'primary', click: () => save(draft)}, 'Apply');
  const reset = h('button', {click: discard}, 'Reset');

  const currentShares = () =>
    new Map(service.traffic.map(nameOf).map(name => [name, shareOf(service.traffic, name)]));

  function say(tone, text) {
    note.className = tone;
    note.textContent = text;
  }

  function discard() {
    draft = null;
    drawn = '';
    say('', '');
    draw();
  }

  async function save({base, shares}) {
    try {
      const body = JSON.stringify({from: base, to: targetsFor(base, shares)});
      service = {...service, ...await call(`${path}/traffic`, {method: 'PUT', body})};
      draft = null;
      drawn = '';
      say('good', 'Saved.');
    } catch (error) {
      say('bad', error.message);
    }
    draw();
  }

  function edit(name, input) {
    draft = draft || {base: service.traffic, shares: currentShares()};
    draft.shares.set(name, input.validity.valid ? Number(input.value) : NaN);
    const total = [...draft.shares.values()].reduce((sum, share) => sum + share, 0);
    const fault = Number.isNaN(total) ?
      'A share is a whole number from 0 to 100.' : `The shares add up to ${total}%, not 100%.`;
    say('wait', total === 100 ? '' : fault);
    apply.disabled = total !== 100;
    reset.disabled = false;
  }

  function sendAll(name) {
    if (confirm(`Send all traffic to ${name === LATEST ? 'the latest ready revision' : name}?`)) {
      save({base: service.traffic, shares: new Map([[name, 100]])});
    }
  }

  function row({name, ready}) {
    const share = shareOf(service.traffic, name);
    const tags = service.traffic.filter(target => nameOf(target) === name && target.tag);
    const latest = name === LATEST;
    const older = !latest && name !== service.latestReady;
    return [
      [latest ? 'Latest ready' : name, h('span', {class: 'faint'},
        tags.map(target => ` #${target.tag}`), !ready && ' not ready')],
      latest ? '' : `${shareOf(service.routed, name)}%`,
      h('input', {type: 'number', min: 0, max: 100, value: share, disabled: !ready && !share,
                  'aria-label': `Percent for ${name}`, input: event => edit(name, event.target)}),
      h('button', {disabled: !ready || share === 100, click: () => sendAll(name),
                   'aria-label': `All traffic to ${name}`}, older ? 'Roll back' : 'Send all'),
    ];
  }

  function draw() {
    const inUse = ({name}) => [...service.traffic, ...service.routed].some(t => nameOf(t) === name);
    const rows = [{name: LATEST, ready: Boolean(service.latestReady)}, ...service.revisions
      .filter((revision, i) => i < IDLE_SHOWN || inUse(revision))
      .map(({name, ready}) => ({name, ready}))];
    const next = JSON.stringify([rows, service.traffic, service.routed, service.latestReady]);
    if (draft || next === drawn) {
      return;
    }
    drawn = next;
    apply.disabled = reset.disabled = true;
    element.replaceChildren();
    show(element,
         h('div', {class: 'split'}, service.routed.filter(target => target.percent).map(target =>
           h('span', {style: {flex: target.percent},
                      title: `${target.revisionName}: ${target.percent}%`}))),
         table(COLUMNS, rows.map(row)), h('div', {class: 'bar actions'}, apply, reset, note));
  }

  function update(next) {
    service = next;
    draw();
  }

  return {element, update};
}
