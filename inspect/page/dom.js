// This file builds the page's elements and keeps them up to date.
//
// Everything from the program reaches the page as a text node or as an attribute's
// value, through build. Nothing is ever parsed as HTML.

const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// build leaves out attributes and children that are false, empty or undefined, so
// that `condition && element` can stand in a list.
function build(element, attributes, children) {
  const present = value => value || value === 0;
  for (const [name, value] of Object.entries(attributes)) {
    if (!present(value)) continue;
    const isProse = name === "title" || name === "aria-label";
    element.setAttribute(name, isProse ? defused(value) : value);
  }
  const isolates = element instanceof HTMLElement && !["BDI", "OPTION"].includes(element.tagName);
  for (const child of children.flat(Infinity).filter(present)) {
    if (child instanceof Node) element.append(child);
    else element.append(...(isolates ? isolateRuns(defused(child)) : [defused(child)]));
  }
  return element;
}

// defused escapes the characters that would reverse the text after them.
const defused = text => String(text).replace(/[\u202A-\u202E\u2066-\u2069]/g,
  control => "\\u" + control.charCodeAt(0).toString(16));

const rightToLeft = "\\u0590-\\u08FF\\u200F\\uFB1D-\\uFDFF\\uFE70-\\uFEFE\\u{10800}-\\u{10FFF}\\u{1E800}-\\u{1EFFF}";
const rightToLeftRun = new RegExp(`([${rightToLeft}]+(?:[ _-]+[${rightToLeft}]+)*)`, "u");

// isolateRuns keeps right-to-left words in a sentence from changing places with
// their neighbours, which would turn "3 A, 4 B" or "A → B" around.
const isolateRuns = text => text.split(rightToLeftRun).map((part, i) => i % 2 ? html("bdi", {}, part) : part).filter(Boolean);

// userText is for a whole name from the program, which has a direction of its own.
const userText = text => html("bdi", {}, text);

// show changes only what differs, so that focus, scrolling, selected text and a
// click in progress all survive a refresh.
function show(id, ...children) {
  const pane = document.getElementById(id);
  const hadFocus = pane.contains(document.activeElement);
  patchChildren(pane, html("div", {}, children));
  if (hadFocus && !pane.contains(document.activeElement)) pane.focus({preventScroll: true});
}

// identities tells which old child is which new one. An element with a data-key is
// the same wherever it moves to. Any other is known by its place among those of its tag.
function identities(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map(node => {
    const name = node.nodeName + " " + (node.dataset?.key ?? "");
    counts.set(name, (counts.get(name) ?? 0) + 1);
    return [name + " " + counts.get(name), node];
  }));
}

function patchChildren(live, wanted) {
  const old = identities(live);
  const children = [...identities(wanted)].map(([identity, want]) => {
    const node = old.get(identity);
    old.delete(identity);
    return node ? patch(node, want) : want;
  });
  old.forEach(node => node.remove());
  arrange(live, children);
}

function patch(node, want) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== want.data) node.data = want.data;
  } else if (!node.isEqualNode(want)) {
    for (const name of node.getAttributeNames()) if (!want.hasAttribute(name)) node.removeAttribute(name);
    for (const {name, value} of want.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    patchChildren(node, want);
  }
  return node;
}

// arrange puts children in that order. Moving an element takes the focus from it, so
// the one that has the focus stays where it is and the others move around it.
function arrange(parent, children) {
  const focused = children.find(child => child.parentNode === parent && child.contains(document.activeElement));
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child === focused) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}
