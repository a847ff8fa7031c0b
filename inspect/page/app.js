
const refreshEvery = 1000, giveUpAfter = 15000, alertsShown = 6;
const search = document.getElementById("search");
const opened = new Map(); // the user's choices, by node id
let tree, treeFor;        // the latest answer, and the place that it was for
let paused = false, allAlerts = false, failure = "", request, timer;

function troublePane() {
  if (!tree.trouble.length) return html("p", {class: "calm"}, "✓ No trouble found");
  const hidden = tree.trouble.length - alertsShown;
  return [
    heading("Trouble"),
    tree.trouble.slice(0, allAlerts ? undefined : alertsShown).map(a => html("a", {class: "alert " + tone(a), href: linkTo({id: a.node.id})},
      troubleName(a),
      html("span", {}, dim(pathText(a.path?.slice(1).slice(-2))), html("b", {}, nameOf(a.node)),
        a.count > 1 && ` and ${number(a.count - 1)} like it`, ": ", a.detail))),
    hidden > 0 && html("button", {id: "more", type: "button"}, allAlerts ? "Show fewer" : `Show ${hidden} more`),
  ];
}

const isOpen = node => opened.get(node.id) ?? (!node.group || node.troubled > 0 && node.troubled < node.group.count);
const guides = depth => Array.from({length: depth}, () => html("span", {class: "guide"}));

function row(node, depth) {
  const open = isOpen(node), parent = node.children?.length > 0;
  const classes = ["row", node.trouble && tone(node.trouble[0]), node.id === place().get("id") && "selected"];
  return html("div", {class: classes.filter(Boolean).join(" "), "data-id": node.id, "data-kind": node.kind, "data-open": String(open)},
    html("div", {class: "name", title: pathText(node.path) + node.label}, guides(depth),
      parent ? html("button", {class: "twist", type: "button", "aria-expanded": String(open), "aria-label": "Children"}, open ? "▾" : "▸")
        : html("span", {class: "twist"}),
      html("span", {class: "kind"}, node.group ? count(node.group.count, node.group.kind) : node.kind),
      node.group ? searchLink(node.group, nameOf(node)) : node.label && nodeLink(node),
      node.troubled > 0 && (node.group || parent && !open) && html("span", {class: "badge", title: "In trouble"}, number(node.troubled))),
    html("div", {title: node.machine?.state}, node.machine && stateChip(node.machine.state), node.worker && html("meter", {value: node.worker.busy})),
    html("div", {class: "age"}, node.age !== undefined && duration(node.age)),
    html("div", {class: node.trouble ? "" : "dim", title: node.summary},
      [node.summary, node.path && "in " + nameOf(node.path.at(-1))].filter(Boolean).join(", ")));
}

function branch(node, depth) {
  const rest = `and ${number(node.omitted ?? 0)} more…`;
  return [row(node, depth), isOpen(node) && [
    (node.children ?? []).map(child => branch(child, depth + 1)),
    node.omitted > 0 && html("div", {class: "row"}, html("div", {class: "name"}, guides(depth + 1), html("span", {class: "twist"}),
      node.group ? searchLink(node.group, rest) : html("a", {href: linkTo({id: node.id})}, rest))),
  ]];
}

function treePane() {
  const head = html("div", {class: "row head"},
    html("div", {}, "Name"), html("div", {}, "State"), html("div", {class: "age"}, "For"), html("div", {}, "Notes"));
  if (!tree.search) return [heading("Tree"), head, branch(tree.root, 0)];
  const {total, matches} = tree.search;
  return [
    heading(`${number(total)} found`), head, matches.map(node => row(node, 0)),
    total > matches.length && html("p", {class: "dim"}, `These are the first ${matches.length}. Add a word to narrow the search.`),
  ];
}

function detailPane() {
  if (tree.selected) return detail(tree.selected);
  return [treeFor.get("id") && html("p", {class: "dim"}, heading("Details"), "What was selected has ended."), overview(tree.labels)];
}

function render() {
  const at = tree ? new Date(tree.time).toLocaleTimeString() : "";
  document.getElementById("status").className = failure ? "lost" : paused ? "" : "live";
  document.body.classList.toggle("stale", Boolean(failure));
  show("status", failure ? `${failure}${at && "; showing " + at}` : paused ? `Paused at ${at}` : "Live");
  show("pause", paused ? "Resume" : "Pause");
  if (!tree) return;
  document.title = `${tree.troubled ? `(${tree.troubled}) ` : ""}${nameOf(tree.root)} · Heddle`;
  show("counts", ["machine", "task", "scope", "supervisor", "worker"]
    .filter(kind => tree.counts[kind]).map(kind => count(tree.counts[kind], kind)).join(" · "));
  show("trouble", troublePane());
  show("tree", treePane());
  show("detail", detailPane());
}

// refresh has one request out at a time, and rests for longer after a slow one. If
// the program dies, the last tree stays up, marked as old.
async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const mine = request = new AbortController(), asked = place(), start = performance.now();
  const limit = setTimeout(() => mine.abort(), giveUpAfter);
  try {
    const response = await fetch(`${location.origin}${location.pathname}tree.json?${asked}`, {signal: mine.signal});
    if (response.ok) [tree, treeFor] = [await response.json(), asked];
    failure = response.ok ? "" : `Error ${response.status}`;
  } catch {
    if (mine === request) failure = "No answer";
  }
  clearTimeout(limit);
  if (mine !== request) return;
  if (!paused && !document.hidden) timer = setTimeout(refresh, Math.max(refreshEvery, 3 * (performance.now() - start)));
  render();
}

function arrive() {
  search.value = place().get("q") ?? "";
  render();
  refresh();
}

function setPaused(on) {
  paused = on;
  if (!paused) return refresh();
  clearTimeout(timer);
  request?.abort();
  request = undefined;
  render();
}

document.addEventListener("click", ({target}) => {
  const line = target.closest(".row[data-id]");
  if (target.id === "pause") return setPaused(!paused);
  if (target.id === "more") allAlerts = !allAlerts;
  else if (!line || target.closest("a")) return;
  else if (target.matches("button.twist") || line.dataset.kind === "group") opened.set(line.dataset.id, line.dataset.open !== "true");
  else location.hash = linkTo({id: line.dataset.id});
  render();
});
document.addEventListener("keydown", event => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape" && event.target !== search) {
    location.hash = linkTo({id: ""});
  }
});
search.addEventListener("input", () => {
  history.replaceState(null, "", linkTo({q: search.value}));
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
window.addEventListener("hashchange", arrive);
arrive();
