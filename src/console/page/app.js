// Shows the view that the address names. A view fills `main`, and works until its signal aborts.

import {takeToken} from './api.js';
import {devicesView} from './devices.js';
import {eventsView} from './events.js';
import {serviceView} from './service.js';
import {servicesView} from './services.js';

const views = new Map([
  ['services', servicesView], ['devices', devicesView], ['events', eventsView],
]);
let current = new AbortController();

function route() {
  takeToken();
  const [, asked, namespace, name] = location.hash.split('/');
  const section = views.has(asked) ? asked : 'services';
  for (const link of document.querySelectorAll('nav a')) {
    link.ariaCurrent = link.hash === `#/${section}` ? 'page' : null;
  }
  current.abort();
  current = new AbortController();
  const main = document.querySelector('main');
  main.replaceChildren();
  const view = section === 'services' && name ? serviceView : views.get(section);
  view(main, current.signal, namespace, name);
}

addEventListener('hashchange', route);
route();
