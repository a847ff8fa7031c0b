// This file ties the panes to the latest answer and to the place, and handles clicks.

const searchBox = document.getElementById("search"), detailPane = document.getElementById("detail");

// followed is the id of a node that was selected because it took the place of one that ended.
let followed;

// answered follows each new answer. It keeps in the URL how to find the selected node's
// successor, so that the selection survives a restart of the node or of the program.
function answered() {
  const {selected} = feed.tree, id = feed.asked.get("id");
  if (!selected || id !== place().get("id")) return;
  if (selected.id !== id) followed = selected.id;
  const hasEnded = selected.machine?.phase === "stopped";
  const follow = hasEnded ? place().get("follow") ?? undefined : selected.follow;
  history.replaceState(null, "", linkTo({id: selected.id, follow}));
  feed.asked.set("id", selected.id);

  const hangs = selected.trouble?.some(t => t.kind === "stuck-callback" || t.kind === "ignored-cancellation");
  if (hangs && stack.id !== selected.id) loadStack(selected.id);
}

// heldNodes lists every node in the latest answer, the fullest descriptions first.
function heldNodes() {
  const {root, search, selected, fleets = [], trouble} = feed.tree;
  const below = node => [node, ...(node.children ?? []).flatMap(below)];
  const described = [!selected?.durable && selected, root, ...(search?.matches ?? []), ...fleets].filter(Boolean).flatMap(below);
  return [...described, ...trouble.map(alert => ({...alert.node, path: alert.path, trouble: [alert]}))];
}

const askedFor = (...names) => names.every(name => feed.asked.get(name) === place().get(name));

// heldSearch stands in for the program's search while the picture is held.
function heldSearch() {
  const words = (place().get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean), state = place().get("state");
  if (words.length === 0 && state === null && !place().has("in")) return undefined;
  const members = node => node.children?.flatMap(child => child.group ? members(child) : child) ?? [];
  const group = heldNodes().find(node => (node.group ?? node.keyed)?.id === place().get("in"));
  const text = node => [node.kind, node.label, node.key, node.machine?.state].join(" ").toLowerCase();
  const found = (group ? members(group) : heldNodes()).filter(node =>
    !node.group && words.every(word => text(node).includes(word)) && (state === null || node.machine?.state === state));
  const matches = [...new Map(found.toReversed().map(node => [node.id, {...node, children: undefined}])).values()].reverse();
  return {total: matches.length, matches, held: true};
}

function sidePane() {
  const id = place().get("id"), {selected} = feed.tree;
  if (!id) return overview(feed.tree);
  if (selected && askedFor("id", "key")) {
    const notice = selected.id === followed && "What was selected has restarted. This is its successor.";
    return selected.durable ? keyDetail(selected) : detail(selected, notice);
  }
  if (askedFor("id", "key")) {
    const hope = place().has("follow") && " If it starts again, it will be shown here.";
    return [title("Ended", ""), html("p", {class: "dim"}, "What was selected has ended.", hope), overview(feed.tree)];
  }
  // The answer for this selection is yet to come or, while paused, will not be asked for.
  const held = heldNodes().find(node => node.id === id);
  const notice = feed.paused && "This is the held picture. Resume to see more.";
  return held ? detail({...held, brief: true}, notice) : [title("Details", ""), html("p", {class: "dim"}, notice || "Loading…")];
}

function renderStatus() {
  const at = feed.tree ? new Date(feed.tree.time).toLocaleTimeString() : "";
  const [style, text] =
    feed.paused ? ["", `Paused at ${at}`] :
    feed.failure ? ["lost", feed.failure + (at && `; showing ${at}`)] :
    feed.slow || !feed.tree ? ["", "Waiting for an answer" + (at && `; showing ${at}`)] :
    ["live", "Live"];
  document.getElementById("status").className = style;
  document.body.classList.toggle("stale", style === "lost");
  show("status", text);
  show("pause", feed.paused ? "Resume" : "Pause");
}

function render() {
  renderStatus();
  const {tree} = feed;
  if (!tree) return;
  document.title = defused(`${tree.troubled ? `(${tree.troubled}) ` : ""}${plainName(tree.root)} · Heddle`);
  document.body.classList.toggle("selecting", place().has("id"));
  const keys = (tree.fleets ?? []).reduce((sum, node) => sum + node.fleet.count, 0);
  const counts = {...tree.counts, "durable machine": keys};
  show("counts", ["machine", "durable machine", "fleet", "task", "scope", "supervisor", "worker"]
    .filter(kind => counts[kind]).map(kind => count(counts[kind], kind)).join(" · "));
  show("trouble", troublePane(tree));
  show("tree", treePane(feed.paused && !askedFor("q", "in", "state") ? {...tree, search: heldSearch()} : tree));
  show("detail", sidePane());
  aimCamera();
}

// opener is what had the focus when a node was selected, and gets it back afterwards.
let opener;

// arrive follows a change of place, from before to now.
function arrive(before) {
  const now = place(), changed = name => before.get(name) !== now.get(name);
  searchBox.value = now.get("q") ?? "";
  if (changed("id")) stack = {};
  render();
  if (now.has("id") && (changed("id") || changed("key"))) {
    if (!detailPane.contains(document.activeElement)) opener = document.activeElement;
    detailPane.scrollTop = 0;
    detailPane.parentNode.scrollTop = 0; // which is what scrolls on a narrow screen
    detailPane.focus({preventScroll: true});
  } else if (changed("id") && opener?.isConnected) {
    opener.focus();
  }
  if (changed("in") || changed("state")) document.getElementById("tree").scrollIntoView({block: "nearest"});
  if (!feed.paused) refresh();
}

const isNarrow = () => matchMedia("(max-width: 860px)").matches;

const actions = {
  ...diagramActions, ...fleetActions,
  "pause": () => setPaused(!feed.paused),
  "more-alerts": () => { allAlerts = !allAlerts; },
  "stack": target => loadStack(target.dataset.id),
  "skip": () => detailPane.focus(),
  "fold": target => {
    const line = target.closest(".row");
    opened.set(line.dataset.id, line.dataset.open !== "true");
  },
};

document.addEventListener("click", event => {
  const {target} = event, control = target.closest("[data-action]"), line = target.closest(".row[data-id]");
  if (line) currentRow = line.dataset.key;
  if (control) {
    actions[control.dataset.action](control);
  } else if (target.closest("a.filter") && isNarrow() && place().has("id")) {
    // On a narrow screen the details would hide the list that was asked for.
    event.preventDefault();
    history.replaceState(null, "", target.closest("a").hash);
    location.hash = linkTo(noSelection);
  } else if (!line || target.closest("a")) {
    return;
  } else if (line.dataset.kind === "group") {
    actions.fold(line);
  } else {
    line.querySelector(".name a").focus();
    location.hash = line.querySelector(".name a").hash;
  }
  render();
});

document.addEventListener("keydown", event => {
  if (event.target.closest?.("input, select, dialog")) return;
  if (event.key === "/") {
    event.preventDefault();
    searchBox.focus();
  } else if (event.key === "Escape" && diagramIsLarge) {
    diagramIsLarge = false;
    render();
  } else if (event.key === "Escape") {
    location.hash = linkTo(noSelection);
  }
});

searchBox.addEventListener("input", () => {
  history.replaceState(null, "", linkTo({q: searchBox.value || undefined}));
  if (feed.paused) return render();
  stopRefreshing();
  refreshIn(150);
});

window.addEventListener("hashchange", event => arrive(new URLSearchParams(new URL(event.oldURL).hash.slice(1))));
arrive(place());
