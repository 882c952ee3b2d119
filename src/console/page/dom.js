// Builds elements. A string only ever becomes a text node or an attribute's value, so no name, log
// line or event can turn into markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(name, value);
    } else if (name === 'style') {
      Object.assign(element.style, value);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? '' : value);
    }
  }
  element.append(...present(children));
  return element;
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

export const h = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const alike = (a, b) =>
  a.nodeName === b.nodeName && a.childNodes.length === b.childNodes.length &&
  a.cloneNode().isEqualNode(b.cloneNode());

function merge(old, next) {
  if (old === next || old.isEqualNode(next)) {
    return;
  }
  if (alike(old, next)) {
    [...next.childNodes].forEach((child, i) => merge(old.childNodes[i], child));
  } else {
    old.replaceWith(next);
  }
}

// Gives `parent` these children. Nodes that have not changed stay, and with them the focus, the
// selection and their listeners.
export function show(parent, ...children) {
  const next = [...h('div', {}, children).childNodes];
  if (next.length === parent.childNodes.length) {
    next.forEach((child, i) => merge(parent.childNodes[i], child));
  } else {
    parent.replaceChildren(...next);
  }
}

export const card = (title, ...children) =>
  h('section', {class: 'card'}, title && h('h2', {}, title), children);

export const empty = (...children) => h('p', {class: 'empty'}, children);

export const state = (tone, text) => h('span', {class: `state ${tone}`}, text);

// `columns` are [title, class]; each of `rows` has one cell for each.
export const table = (columns, rows) =>
  h('table', {},
    h('thead', {}, h('tr', {}, columns.map(([title, kind]) => h('th', {class: kind}, title)))),
    h('tbody', {}, rows.map(cells =>
      h('tr', {}, cells.map((cell, i) => h('td', {class: columns[i][1]}, cell))))));

export const filterBox = changed =>
  h('input', {type: 'search', class: 'end', placeholder: 'Filter', 'aria-label': 'Filter',
              input: changed});

export const outsideLink = url =>
  (/^https?:\/\//.test(url) ? h('a', {href: url, target: '_blank', rel: 'noreferrer'}, url) : url);

export const serviceLink = (namespace, name) =>
  h('a', {href: `#/services/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`}, name);
