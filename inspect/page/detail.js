// This file draws the side pane: the selected node, or an overview of the program.

function overview({labels, fleets = [], topics = []}) {
  if (labels.length + fleets.length + topics.length === 0) {
    return [heading("Details"), html("p", {class: "dim"}, "Select a row to see more of it.")];
  }
  return [
    fleets.length > 0 && [heading("Durable fleets"), html("table", {id: "fleets"}, fleets.map(fleetOverview))],
    labels.length > 0 && [heading("Machines by label"), html("table", {id: "labels"}, labels.map(labelOverview))],
    topics.length > 0 && [heading("Topics"), html("table", {id: "topics"}, topics.map(topicOverview))],
  ];
}

function labelOverview(tally) {
  return html("tr", {"data-key": tally.id}, numberCell(number(tally.count)), cell(
    groupLink(tally, undefined, nameOf(tally)), " ",
    tally.troubled > 0 && html("span", {class: "badge"}, `${number(tally.troubled)} in trouble`),
    html("div", {class: "dim"}, stateLinks(tally))));
}

function topicOverview(topic) {
  return html("tr", {"data-key": topic.id}, numberCell(number(topic.subscribers)), cell(
    userText(topic.label), topic.closed && dim(", closed"),
    html("div", {class: "dim"}, `${number(topic.published)} published, lag ${number(topic.lag)} of ${number(topic.buffer)}`,
      topic.missed > 0 && `, ${number(topic.missed)} missed`, topic.slowest && [", slowest ", nodeLink(topic.slowest)])));
}

const waitLine = wait => [nodeLink(wait), dim(` in ${wait.op}`)];
const typeLine = ({type, count}) => [`${number(count)} × `, eventName(type)];
const typeLines = (types = [], total) =>
  types.length > 0 && lines(types, typeLine, types.length + total - types.reduce((sum, t) => sum + t.count, 0));
const timerLine = timer => [timer.name ? userText(timer.name) : `${timer.kind} timeout`,
  timer.event && [": ", eventName(timer.event)], dim(timer.in > 0 ? ` in ${duration(timer.in)}` : " due")];

function machineFacts(node) {
  const m = node.machine;
  const activity = [m.phase !== "running" && m.phase, m.suspended && "suspended", m.phase !== "stopped" && (m.busy ? "busy" : "idle")];
  return [
    node.key !== undefined && fact("Key", userText(node.key)),
    fact("State", stateChip(m), ` for ${duration(node.age)}`),
    fact("Activity", joined(activity, ", "), dim(`, after ${count(m.callbacks, "callback")}`)),
    fact("Mailbox", number(m.mailbox), dim(m.capacity < 0 ? ", unbounded" : ` of ${number(m.capacity)}`),
      m.blocked > 0 && `, ${count(m.blocked, "sender")} blocked`),
    m.postponed > 0 && fact("Postponed", number(m.postponed), dim(`, some for ${duration(m.postponedFor ?? 0)}`),
      typeLines(m.postponedTypes, m.postponed)),
    m.calls > 0 && fact("Open calls", number(m.calls)),
    m.timerCount > 0 && fact("Timers", m.timers ? lines(m.timers, timerLine, m.timerCount) : number(m.timerCount)),
    m.timerCount > m.timers?.length && m.timerTypes && fact("By type", typeLines(m.timerTypes, m.timerCount)),
    m.ending > 0 && fact("Ending", count(m.ending, "task"), dim(", cancelled and yet to return")),
    m.waits && fact("Waits on", lines(m.waits, waitLine)),
    m.waiters && fact("Holds up", lines(m.waiters, waitLine, m.waiterCount)),
  ];
}

function taskFacts({task, age}) {
  const sub = task.subscription;
  return [
    fact("Running for", duration(age), task.cancelled && ", cancelled"),
    task.waits && fact("Waits on", lines(task.waits, waitLine)),
    task.waiters && fact("Holds up", lines(task.waiters, waitLine, task.waiterCount)),
    sub && fact("Topic", userText(sub.topic), dim(`, lag ${number(sub.lag)} of ${number(sub.buffer)}, ${number(sub.missed)} missed`)),
  ];
}

function facts(node) {
  const {scope, supervisor, child, worker, keyed, func} = node;
  return html("dl", {},
    node.machine && machineFacts(node),
    node.task && taskFacts(node),
    node.fleet && fleetFacts(node),
    keyed && fact("Keys", number(keyed.count), html("div", {}, stateLinks(keyed))),
    scope && fact("Tasks", `${number(scope.running)} running, ${number(scope.queued)} queued`, scope.limit > 0 && dim(`, limit ${scope.limit}`)),
    supervisor && [fact("Strategy", supervisor.strategy), fact("Restarts", number(supervisor.restarts), dim(" of its children"))],
    child && fact("Supervised", "as ", userText(child.id), `, ${count(child.restarts, "restart")}`,
      child.restarts > 0 && dim(`, the last ${duration(child.lastRestart)} ago`), !child.running && ", not running"),
    worker && [fact("Busy", `${Math.round(worker.busy * 100)}%`), fact("Queue", number(worker.queue)), fact("Rescues", number(worker.rescues))],
    func && fact(node.machine ? "Handler" : "Function", func.name, func.file && html("div", {class: "dim"}, `${func.file}:${func.line}`)));
}

// historyOf draws the diagram and the list of transitions. known has them, as tree.json does.
function historyOf(owner, machine, known, title) {
  const transitions = known.transitions ?? [];
  const line = t => html("tr", {},
    numberCell(dim(t.ago === undefined ? "earlier" : duration(t.ago) + " ago")),
    cell(t.created ? dim("created") : stateName(t.from), " → ", stateName(t.to)),
    cell(t.event && dim(eventName(t.event)), t.note && html("div", {}, userText(t.note)), t.payload && html("div", {}, userText(t.payload))));
  return [
    heading("Transitions seen"),
    diagram(owner, machine, known),
    heading(title),
    transitions.length === 0 ? dim("None recorded.") : html("table", {id: "transitions"}, transitions.toReversed().map(line)),
  ];
}

// stack is the latest one that was asked for: of which node, and its goroutines or an error.
let stack = {};

async function loadStack(id) {
  const mine = stack = {id, loading: true};
  try {
    const response = await fetch(address(`stack.json?id=${encodeURIComponent(id)}`));
    Object.assign(mine, response.ok ? await response.json() : {error: await response.text()});
  } catch {
    mine.error = "The program did not answer.";
  }
  mine.loading = false;
  render();
}

function goroutineView({state, inside, frames}) {
  return html("div", {class: "stack"},
    frames.map(f => html("div", {class: f.user ? "user" : "dim"}, html("code", {}, f.name), html("div", {}, `${f.file}:${f.line}`))),
    html("p", {class: "dim"}, `The goroutine is in “${state}”`, inside && [", inside ", html("code", {}, inside)], "."));
}

function stackOf(node) {
  const mine = stack.id === node.id ? stack : {};
  const runsCode = node.task && !node.task.subscription || node.machine?.busy || node.fleet?.hosts.some(host => host.local) ||
    node.kind === "child" && node.child?.running;
  if (!runsCode && !mine.id) return undefined;
  return html("div", {id: "stack", "data-key": "stack"},
    heading("Stack"),
    mine.goroutines?.map(goroutineView),
    mine.goroutines?.length === 0 && html("p", {class: "dim"}, mine.note),
    mine.error && html("p", {class: "dim"}, mine.error),
    button("stack", mine.loading ? "Reading the stack…" : mine.id ? "Read the stack again" : "Show the stack", {"data-id": node.id}));
}

function ownedBy(node) {
  const line = kid => html("tr", {"data-key": kid.id},
    cell(dim(kid.group ? count(kid.group.count, kid.group.kind) : kid.kind), " ",
      kid.group ? groupLink(kid.group, undefined, nameOf(kid)) : nodeLink(kid)),
    numberCell(kid.age !== undefined && dim(duration(kid.age))));
  return node.children?.length > 0 && [heading("Owns"), html("table", {"data-key": "owns"}, node.children.map(line))];
}

const title = (name, kind) =>
  html("h3", {}, html("span", {}, name), html("span", {class: "kind"}, kind), html("a", {class: "close", href: linkTo(noSelection)}, "Close"));

// detail draws a node. A brief one is from the tree, and so has no history.
function detail(node, notice) {
  const {machine, scope, supervisor, child} = node;
  return [
    title(nameOf(node), node.kind),
    node.path && html("p", {class: "dim"}, "in ", joined(node.path.map(up => nodeLink(up)), " › ")),
    notice && html("p", {class: "notice", "data-key": "notice"}, notice),
    (node.trouble ?? []).map(t => html("div", {class: "alert " + tone(t), "data-key": t.kind}, troubleName(t), html("span", {}, troubleText(t)))),
    facts(node),
    stackOf(node),
    block("Exit reason", machine?.reason),
    block("Error", scope?.error),
    block("Cancelled by", scope?.cause !== scope?.error && scope.cause),
    block("Last error", child?.lastError ?? supervisor?.lastError),
    machine && !node.brief && historyOf(node.id, machine, node, "Recent transitions"),
    node.fleet && fleetDetail(node),
    ownedBy(node),
    block("Data", node.data ?? (node.dataError && `The machine did not answer: ${node.dataError}`)),
  ];
}
