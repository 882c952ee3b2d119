// The logs of a Service's containers, followed as pods come and go.

import {send} from './api.js';
import {empty, h} from './dom.js';

const KEPT_LINES = 500;
const LINE_LENGTH = 4000;
const TAIL_LINES = 100;
const MOST_FOLLOWED = 20;

async function readLines(response, take) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (rest + piece.value).split('\n');
    rest = lines.pop().slice(0, LINE_LENGTH);
    take(lines.slice(-KEPT_LINES));
  }
  take(rest ? [rest] : []);
}

export function logPane(namespace, signal) {
  const log = h('pre', {class: 'log', tabindex: 0});
  const none = empty('No log lines yet.');
  const seen = new Map(); // for each container, the run that was followed last
  let following = 0;

  function add(run, source, lines) {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 4;
    log.append(...lines.map(line =>
      h('div', {'data-run': run}, h('span', {class: 'faint'}, `${source} `),
        line.slice(0, LINE_LENGTH))));
    while (log.childElementCount > KEPT_LINES) {
      log.firstChild.remove();
    }
    none.hidden = log.hasChildNodes();
    if (atEnd) {
      log.scrollTop = log.scrollHeight;
    }
  }

  async function follow(key, {pod, container, label, restarts}) {
    const query = new URLSearchParams({container, follow: true, gone: true, tailLines: TAIL_LINES});
    const run = `${key}/${restarts}`;
    seen.set(key, restarts);
    following++;
    try {
      const response = await send(`/api/v1/namespaces/${namespace}/pods/${pod}/log?${query}`,
                                  {signal});
      [...log.children].filter(line => line.dataset.run === run).forEach(line => line.remove());
      await readLines(response, lines => add(run, label, lines));
    } catch (error) {
      // The next update tries again, if the container is still there.
      seen.delete(key);
      none.textContent = error.message;
    }
    following--;
  }

  function update(containers) {
    for (const container of containers) {
      const key = `${container.pod}/${container.container}`;
      const fresh = !seen.has(key) || seen.get(key) < container.restarts;
      if (fresh && following < MOST_FOLLOWED) {
        follow(key, container);
      }
    }
  }

  return {element: h('div', {}, none, log), update};
}
