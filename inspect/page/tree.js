// This file draws the main pane: the trouble, and the tree or the results of a search.

const alertsShown = 6;
let allAlerts = false;

// opened has the user's choices of what to unfold, by node.
const opened = new Map();

// The rows are one stop for the Tab key, and the arrow keys move among them.
// currentRow is the key of the row that Tab leads to.
let currentRow;

function troublePane({trouble}) {
  if (!trouble.length) return html("p", {class: "calm"}, "✓ No trouble found");
  const hidden = trouble.length - alertsShown;
  return [
    heading("Trouble"),
    trouble.slice(0, allAlerts ? undefined : alertsShown).map(alertRow),
    hidden > 0 && button("more-alerts", allAlerts ? "Show fewer" : `Show ${hidden} more`, {id: "more"}),
  ];
}

function alertRow(alert) {
  return html("a", {class: "alert " + tone(alert), href: selectLink(alert.node.id), "data-key": `${alert.node.id} ${alert.kind}`},
    troubleName(alert),
    html("span", {}, dim(pathText(alert.path?.slice(1).slice(-2))), html("b", {}, nameOf(alert.node)),
      alert.count > 1 && ` and ${number(alert.count - 1)} like it`, ": ", troubleText(alert)));
}

// A group is folded unless only some of its members are in trouble, which are listed first.
const isOpen = node => opened.get(node.id) ?? (!node.group || node.troubled > 0 && node.troubled < node.group.count);
const guides = depth => Array.from({length: depth}, () => html("span", {class: "guide"}));
const rowKey = ({node, isRest}) => [node.id, durableKey(node), isRest && "rest"].join(" ");

// visibleRows lists a node and what is unfolded below it.
function visibleRows(node, depth) {
  if (!isOpen(node)) return [{node, depth}];
  const children = (node.children ?? []).flatMap(child => visibleRows(child, depth + 1));
  return [{node, depth}, ...children, ...(node.omitted > 0 ? [{node, depth: depth + 1, isRest: true}] : [])];
}

function notesOf(node, tabindex) {
  if (node.fleet) {
    const {backlog, hosts, deadLetters, error} = node.fleet;
    return joined([fleetStateLinks(node, {tabindex}) || "no keys", `backlog ${number(backlog)}`, count(hosts.length, "host"),
      deadLetters > 0 && count(deadLetters, "dead letter"), error && `out of date: ${error}`], ", ");
  }
  const tally = node.group ?? node.keyed;
  if (tally?.states) return joined([stateLinks(tally, {tabindex}), tally.mailbox > 0 && `mailboxes ${number(tally.mailbox)}`,
    tally.postponed > 0 && `${number(tally.postponed)} postponed`], ", ");
  return joined([node.summary, node.path && ["in ", nameOf(node.path.at(-1))]], ", ");
}

function row(entry) {
  const {node, depth, isRest} = entry, key = rowKey(entry), tabindex = key === currentRow ? 0 : -1;
  const link = text => node.group ? groupLink(node.group, undefined, text, {tabindex})
    : html("a", {href: selectLink(node.id, {key: durableKey(node)}), tabindex}, text);
  if (isRest) {
    return html("div", {class: "row", "data-key": key},
      html("div", {class: "name"}, guides(depth), html("span", {class: "twist"}), link(`and ${number(node.omitted)} more…`)));
  }

  const open = isOpen(node), isParent = node.children?.length > 0, machine = node.machine ?? node.durable;
  const isSelected = node.id === place().get("id") && durableKey(node) === undefined;
  const classes = ["row", node.trouble && tone(node.trouble[0]), isSelected && "selected"].filter(Boolean).join(" ");
  const hidesTrouble = node.troubled > 0 && (node.group || isParent && !open);
  return html("div", {class: classes, "data-key": key, "data-id": node.id, "data-kind": node.kind, "data-open": String(open)},
    html("div", {class: "name", title: node.label}, guides(depth),
      isParent ? button("fold", open ? "▾" : "▸", {class: "twist", tabindex: -1, "aria-expanded": String(open), "aria-label": "Children"})
        : html("span", {class: "twist"}),
      html("span", {class: "kind"}, node.group ? count(node.group.count, node.group.kind) : node.kind),
      link(nameOf(node)),
      hidesTrouble && html("span", {class: "badge", title: "In trouble"}, number(node.troubled))),
    html("div", {class: "now", title: machine?.state}, machine && stateChip(machine), node.worker && html("meter", {value: node.worker.busy})),
    html("div", {class: "age"}, node.age !== undefined && duration(node.age)),
    html("div", {class: node.trouble ? "notes" : "notes dim", title: node.summary}, notesOf(node, tabindex)));
}

function table(entries) {
  if (!entries.some(entry => rowKey(entry) === currentRow)) currentRow = entries[0] && rowKey(entries[0]);
  return [
    html("div", {class: "row head"}, html("div", {}, "Name"), html("div", {class: "now"}, "State"),
      html("div", {class: "age"}, "For"), html("div", {class: "notes"}, "Notes")),
    entries.map(row),
  ];
}

function treePane({root, search}) {
  if (!search) return [heading("Tree"), table(visibleRows(root, 0))];
  const {total, matches, within} = search, state = place().get("state");
  return [
    heading(`${number(total)} found`),
    html("p", {class: "dim"}, within && ["Among ", userText(within)], state !== null && [" in state ", stateChip({state})],
      (within || state !== null) && ". ", html("a", {href: linkTo(noSearch)}, "Back to the tree")),
    table(matches.map(node => ({node, depth: 0}))),
    total > matches.length && html("p", {class: "dim"}, `These are the first ${matches.length}. Add a word to narrow the search.`),
    search.held && html("p", {class: "dim"}, "While paused, only the rows of the held picture are searched."),
  ];
}

function focusRow(line) {
  if (!line?.dataset.key) return;
  currentRow = line.dataset.key;
  render();
  line.querySelector(".name a").focus();
}

document.addEventListener("keydown", event => {
  const line = event.target.closest?.("#tree .row");
  if (!line) return;
  const rows = [...document.querySelectorAll("#tree .row[data-key]")], at = rows.indexOf(line);
  const fold = open => {
    opened.set(line.dataset.id, open);
    render();
  };
  const move = {
    ArrowDown: () => focusRow(rows[at + 1]), ArrowUp: () => focusRow(rows[at - 1]),
    Home: () => focusRow(rows[0]), End: () => focusRow(rows.at(-1)),
    ArrowRight: () => fold(true), ArrowLeft: () => fold(false),
  }[event.key];
  if (!move) return;
  event.preventDefault();
  move();
});
