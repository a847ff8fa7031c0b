"use strict";

// Everything from the program reaches the page as a text node or an attribute's
// value, through build. Nothing is ever parsed as HTML.
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(child => child || child === 0));
  return element;
}

const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show changes only what differs, so that focus, scrolling, selected text and a
// click in progress all survive a refresh.
function show(id, ...children) {
  patch(document.getElementById(id), html("div", {}, children));
}

function patch(live, wanted) {
  const had = [...live.childNodes], wants = [...wanted.childNodes];
  had.slice(wants.length).forEach(node => node.remove());
  wants.forEach((want, i) => {
    const node = had[i];
    if (!node) {
      live.append(want);
    } else if (node.nodeName !== want.nodeName) {
      node.replaceWith(want);
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (node.data !== want.data) node.data = want.data;
    } else if (!node.isEqualNode(want)) {
      for (const name of node.getAttributeNames()) if (!want.hasAttribute(name)) node.removeAttribute(name);
      for (const {name, value} of want.attributes) node.setAttribute(name, value);
      patch(node, want);
    }
  });
}

const number = n => n.toLocaleString("en-US");
const count = (n, noun) => `${number(n)} ${n === 1 ? noun : noun === "child" ? "children" : noun + "s"}`;
const dim = (...children) => html("span", {class: "dim"}, children);
const heading = text => html("h2", {}, text);
const stateChip = state => html("span", {class: "state"}, state || '""');

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  const s = Math.floor(seconds), m = Math.floor(s / 60), h = Math.floor(m / 60);
  if (s < 60) return `${s}s`;
  if (m < 60) return `${m}m ${s % 60}s`;
  return h < 48 ? `${h}h ${m % 60}m` : `${Math.floor(h / 24)}d ${h % 24}h`;
}

// The search and the selection are in the URL's fragment, so a view can be shared.
const place = () => new URLSearchParams(location.hash.slice(1));

function linkTo(changes) {
  const params = place();
  for (const [name, value] of Object.entries(changes)) {
    if (value) params.set(name, value);
    else params.delete(name);
  }
  return "#" + params;
}

// A function's package is left to the details, since a row has room for only one end of its name.
const nameOf = node => (node.label === node.func?.name ? node.label.replace(/^[^.]*\./, "") : node.label) || `unnamed ${node.kind}`;
const nodeLink = node => html("a", {href: linkTo({id: node.id})}, nameOf(node));
const searchLink = (tally, text) => html("a", {href: linkTo({q: `${tally.kind} ${tally.label}`})}, text);
const pathText = path => (path ?? []).filter(up => up.label).map(up => up.label + " › ").join("");

const troubleNames = {
  "stuck-callback": "Stuck callback",
  "restart-loop": "Restart loop",
  "ignored-cancellation": "Ignores cancellation",
  "growing-mailbox": "Growing mailbox",
  "full-mailbox": "Full mailbox",
  "old-postponed": "Old postponed events",
};
const tone = trouble => /mailbox|postponed/.test(trouble.kind) ? "mild" : "bad";
const troubleName = trouble => html("span", {}, troubleNames[trouble.kind] ?? trouble.kind);
