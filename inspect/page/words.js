// This file has the small pieces of text and markup that all the panes share.

const number = n => n.toLocaleString("en-US");
const plural = noun => noun === "child" ? "children" : noun.replace(/([^aeiou])y$/, "$1ie") + "s";
const count = (n, noun) => `${number(n)} ${n === 1 ? noun : plural(noun)}`;
const joined = (parts, separator) => parts.filter(Boolean).map((part, i) => [i > 0 && separator, part]);

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  const s = Math.floor(seconds), m = Math.floor(s / 60), h = Math.floor(m / 60);
  if (s < 60) return `${s}s`;
  if (m < 60) return `${m}m ${s % 60}s`;
  return h < 48 ? `${h}h ${m % 60}m` : `${Math.floor(h / 24)}d ${h % 24}h`;
}

const dim = (...children) => html("span", {class: "dim"}, children);
const heading = (...children) => html("h2", {}, children);
const fact = (name, ...value) => [html("dt", {"data-key": name}, name), html("dd", {"data-key": name}, value)];
const block = (title, text) => text && [heading(title), html("pre", {"data-key": title}, text)];
const cell = (...children) => html("td", {}, children);
const numberCell = (...children) => html("td", {class: "number"}, children);
const button = (action, text, attributes) => html("button", {type: "button", "data-action": action, "data-key": action, ...attributes}, text);

// lines lists items, and says how many of the total are left out.
const lines = (items, line, total = 0) => [
  items.map(item => html("div", {"data-key": item.id}, line(item))),
  total > items.length && dim(`and ${number(total - items.length)} more`),
];

const stateName = state => userText(state || '""');
const statePath = info => joined((info.statePath ?? [info.state]).map(stateName), " › ");
const stateChip = info => html("span", {class: "state"}, statePath(info));

// shortEvent drops an event's package, or gives a constant's name alone.
const shortEvent = name => name.replace(/^[^(]*\((.*)\)$/, "$1").replace(/^\*?\w+\./, "");
const eventName = name => html("bdi", {title: name}, shortEvent(name));

function plainName(node) {
  // A function's package is left to the details, since a row has room for only one end of its name.
  const label = node.label === node.func?.name ? node.label.replace(/^[^.]*\./, "") : node.label;
  return label || `unnamed ${node.kind}`;
}

// endsInKey is true of "room-7" and "7", but not of "room-17".
const endsInKey = ({label, key}) => label.endsWith(key) && !/[\p{L}\p{N}]$/u.test(label.slice(0, label.length - key.length));

function nameOf(node) {
  const showsKey = node.key !== undefined && !endsInKey(node);
  return [userText(plainName(node)), showsKey && dim(" ", userText(node.key))];
}

const pathText = path => (path ?? []).filter(up => up.label).map(up => [nameOf(up), " › "]);

// What is shown is in the URL's fragment, so that a view can be shared. It is also
// the query of tree.json.
const place = () => new URLSearchParams(location.hash.slice(1));

// linkTo returns the fragment with these changes. undefined removes a parameter.
function linkTo(changes) {
  const params = place();
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) params.delete(name);
    else params.set(name, value);
  }
  return "#" + params;
}

const noSelection = {id: undefined, follow: undefined, key: undefined, keyState: undefined, keyAge: undefined};
const noSearch = {q: undefined, in: undefined, state: undefined};

const selectLink = (id, more) => linkTo({...noSelection, id, ...more});
const durableKey = node => node.kind === "durable" ? node.durable.key : undefined;
const nodeLink = (node, attributes) =>
  html("a", {href: selectLink(node.id, {key: durableKey(node)}), "data-key": node.id, ...attributes}, nameOf(node));

// groupLink lists the members of a tally, or just those in one state.
const groupLink = (tally, state, text, attributes) =>
  html("a", {href: linkTo({...noSearch, in: tally.id, state}), class: "filter", "data-key": `${tally.id} ${state}`, ...attributes}, text);

const stateCounts = (tally, link) => joined([
  ...(tally.states ?? []).map(s => link(s.state, [number(s.count), " ", statePath(s)])),
  tally.otherStates > 0 && `${number(tally.otherStates)} in other states`,
], ", ");

const stateLinks = (tally, attributes) =>
  stateCounts(tally, (state, text) => groupLink(tally, state, text, attributes));

const troubleNames = {
  "stuck-callback": "Stuck callback",
  "unanswered-call": "Unanswered call",
  "restart-loop": "Restart loop",
  "ignored-cancellation": "Ignores cancellation",
  "growing-mailbox": "Growing mailbox",
  "full-mailbox": "Full mailbox",
  "old-postponed": "Old postponed events",
  "lagging-subscriber": "Lagging subscriber",
  "dead-letters": "Dead letters",
  "old-backlog": "Old backlog",
  "storage-error": "Storage error",
};
const tone = trouble => /mailbox|postponed|lagging|backlog/.test(trouble.kind) ? "mild" : "bad";
const troubleName = trouble => html("span", {}, troubleNames[trouble.kind] ?? trouble.kind);
const position = frame => `${frame.file.split("/").slice(-2).join("/")}:${frame.line}`;
const troubleText = trouble => [trouble.detail, trouble.at && dim(" · at ", html("code", {}, position(trouble.at)))];
