// This file draws durable fleets and their keys, and makes the changes that a program
// may allow: Retry, Discard and Force.

const fleetStateLinks = (node, attributes) => node.fleet.states?.length > 0 && stateCounts(node.fleet, (state, text) =>
  html("a", {href: selectLink(node.id, {keyState: state}), "data-key": state, ...attributes}, text));

function fleetOverview(node) {
  const {count: keys, deadLetters} = node.fleet;
  return html("tr", {"data-key": node.id}, numberCell(number(keys)), cell(
    nodeLink(node), " ", deadLetters > 0 && html("span", {class: "badge"}, count(deadLetters, "dead letter")),
    html("div", {class: "dim"}, fleetStateLinks(node))));
}

const hostLine = host =>
  [userText(host.id), dim(`, ${count(host.partitions, "partition")}`, host.local && ", this process", !host.alive && ", silent")];

function fleetFacts(node) {
  const f = node.fleet;
  return [
    fact("Keys", number(f.count), html("div", {}, fleetStateLinks(node))),
    fact("Backlog", count(f.backlog, "event"), f.backlogAge > 0 && dim(`, the oldest for ${duration(f.backlogAge)}`)),
    fact("Hosts", f.hosts.length > 0 ? lines(f.hosts, hostLine) : "none"),
    fact("Dead letters", number(f.deadLetters)),
    f.error && fact("Out of date", f.error),
  ];
}

const ages = [["", "any time"], ["10", "10 seconds"], ["60", "a minute"], ["600", "10 minutes"], ["3600", "an hour"],
  ["21600", "6 hours"], ["86400", "a day"], ["604800", "a week"]];

// choice is a menu that sets a parameter of the place.
function choice(parameter, label, options) {
  const chosen = place().get(parameter) ?? "";
  if (!options.some(([value]) => value === chosen)) options = [...options, [chosen, chosen]];
  return html("label", {"data-key": parameter}, label, " ", html("select", {"data-parameter": parameter},
    options.map(([value, text]) => html("option", {value: value || " ", selected: value === chosen && "selected", "data-key": value}, text))));
}

const keyLink = (node, key) => html("a", {href: linkTo({id: node.id, key})}, userText(key || '""'));

const withAncestors = s => s.statePath?.map((_, i) => s.statePath.slice(0, i + 1).join("/")) ?? [s.state];

function fleetDetail(node) {
  const states = [...new Set((node.fleet.states ?? []).flatMap(withAncestors))].sort();
  const keys = node.keys;
  return [
    heading("Find keys"),
    html("form", {id: "find-key", class: "controls"},
      html("input", {name: "key", "aria-label": "Key", placeholder: "Key", required: "required", autocomplete: "off"}),
      html("button", {}, "Show")),
    html("div", {class: "controls", "data-key": "filters"},
      choice("keyState", "In", [["", "any state"], ...states.map(s => [s, s])]), choice("keyAge", "for over", ages)),
    keys?.error && html("p", {class: "notice"}, keys.error),
    keys && html("table", {id: "keys", "data-key": "keys"}, keys.matches.map(k => html("tr", {"data-key": k.key},
      cell(keyLink(node, k.key)), cell(stateChip(k)), numberCell(k.age !== undefined && dim(duration(k.age)))))),
    keys && !keys.error && html("p", {class: "dim"}, keys.more ? `These are the first ${keys.matches.length}.` : `${count(keys.matches.length, "key")} found.`),
    deadLettersOf(node),
  ];
}

function deadLettersOf(node) {
  const letters = node.deadLetters ?? [];
  const line = letter => html("tr", {"data-key": letter.id}, cell(
    keyLink(node, letter.key), " ", eventName(letter.event), letter.ago !== undefined && dim(` ${duration(letter.ago)} ago`),
    html("div", {class: "dim"}, letter.error), letter.payload && html("div", {}, userText(letter.payload)),
    feed.tree.writes && html("div", {class: "controls"},
      button("retry", "Retry", {"data-letter": letter.id}), button("discard", "Discard", {"data-letter": letter.id}))));
  return letters.length > 0 && [heading("Dead letters"), html("table", {id: "dead-letters", "data-key": "dead"}, letters.map(line))];
}

function activityLine(a) {
  return [userText(a.name || "state task"), a.attempts > 0 && dim(`, ${count(a.attempts, "attempt")}`),
    a.nextIn > 0 && dim(`, the next in ${duration(a.nextIn)}`), a.lastError && html("div", {class: "dim"}, a.lastError)];
}

// keyDetail draws one durable machine of the selected fleet.
function keyDetail(node) {
  const m = node.durable;
  const head = [
    title(userText(m.key || '""'), "durable machine"),
    html("p", {class: "dim"}, "in ", html("a", {href: linkTo({key: undefined})}, nameOf(node))),
  ];
  if (m.error) return [head, html("p", {class: "notice"}, m.error), deadLettersOf(node)];
  const ago = (name, seconds) => seconds !== undefined && fact(name, `${duration(seconds)} ago`);
  return [
    head,
    html("dl", {},
      fact("State", stateChip(m), m.age !== undefined && ` for ${duration(m.age)}`, m.final && ", final"),
      ago("Created", m.created), ago("Updated", m.updated), fact("Revision", m.revision),
      m.timers && fact("Deadlines", lines(m.timers, timerLine, m.timerCount)),
      m.activities && fact("Activities", lines(m.activities, activityLine, m.activityCount)),
      m.postponedTypes && fact("Postponed", lines(m.postponedTypes, typeLine))),
    feed.tree.writes && html("div", {class: "controls", "data-key": "force"}, button("force", "Force a state…")),
    deadLettersOf(node),
    block("Exit reason", m.reason),
    historyOf(`${node.id} ${m.key}`, m, node, "History"),
    node.historyError && html("p", {class: "notice"}, node.historyError),
    !node.transitions && html("p", {class: "dim"}, "A kind keeps its history if Kind.History is set."),
    block("Data", node.data),
  ];
}

// ask shows a question, and makes a change only if the user agrees. The change is to
// what was on the screen when the question was asked.
function ask(verb, question, fields, change) {
  const dialog = document.getElementById("ask"), outcome = html("p", {class: "failure", role: "alert"});
  const confirm = html("button", {class: "confirm"}, verb);
  const form = html("form", {}, html("p", {}, question), fields, outcome,
    html("div", {class: "controls"}, button("cancel-dialog", "Cancel", {autofocus: "autofocus"}), confirm));
  form.addEventListener("submit", async event => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      const body = new URLSearchParams({...change, ...Object.fromEntries(new FormData(form))});
      const response = await fetch(address(verb.toLowerCase()), {method: "POST", body});
      if (response.ok) dialog.close();
      else outcome.textContent = defused(await response.text());
    } catch {
      outcome.textContent = "The program did not answer, so the change may or may not have been made.";
    }
    confirm.disabled = false;
    if (!feed.paused) refresh();
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}

function askAboutLetter(verb, target, consequence) {
  const node = feed.tree.selected, letter = node.deadLetters.find(l => l.id === target.dataset.letter);
  ask(verb, [`${verb} the dead letter `, eventName(letter.event), " for ", userText(letter.key), `? ${consequence}`], [],
    {id: node.id, letter: letter.id});
}

function askToForce() {
  const node = feed.tree.selected, m = node.durable;
  const fields = [
    html("label", {}, "To state", html("input", {name: "to", list: "states", required: "required", autocomplete: "off"})),
    html("datalist", {id: "states"}, (node.states ?? []).map(state => html("option", {value: state}))),
    html("label", {}, "Why, for its history", html("input", {name: "why", required: "required", maxlength: 500, autocomplete: "off"})),
  ];
  ask("Force", ["Force ", userText(m.key), " out of ", stateName(m.state), "? Its exit and enter callbacks will run."], fields,
    {id: node.id, key: m.key, revision: m.revision});
}

const fleetActions = {
  "retry": target => askAboutLetter("Retry", target, "The machine will get the event again."),
  "discard": target => askAboutLetter("Discard", target, "The event will be lost for good."),
  "force": askToForce,
  "cancel-dialog": () => document.getElementById("ask").close(),
};

document.addEventListener("submit", event => {
  if (event.target.id !== "find-key") return;
  event.preventDefault();
  location.hash = linkTo({key: new FormData(event.target).get("key")});
});
document.addEventListener("change", ({target}) => {
  if (target.dataset.parameter) location.hash = linkTo({[target.dataset.parameter]: target.value.trim() ? target.value : undefined});
});
