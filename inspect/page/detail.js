
const fact = (name, ...value) => [html("dt", {}, name), html("dd", {}, value)];
const lines = (items, line, total = 0) => [
  items.map(item => html("div", {}, line(item))),
  total > items.length && dim(`and ${number(total - items.length)} more`),
];
const block = (title, text) => text && [heading(title), html("pre", {}, text)];
const cell = (...children) => html("td", {}, children);
const numberCell = (...children) => html("td", {class: "number"}, children);

// overview fills the side pane while nothing is selected.
function overview(labels) {
  if (!labels.length) return html("p", {class: "dim"}, heading("Details"), "Select a row to see more of it.");
  return [heading("Machines by label"), html("table", {}, labels.map(t => html("tr", {},
    numberCell(number(t.count)),
    cell(searchLink(t, nameOf(t)), " ", t.troubled > 0 && html("span", {class: "badge"}, `${number(t.troubled)} in trouble`),
      html("div", {class: "dim"}, t.states.map(s => t.count > 1 ? `${number(s.count)} ${s.state}` : s.state).join(", "))))))];
}

function machineFacts(node, m) {
  const waitLine = w => [nodeLink(w), dim(` in ${w.op}`)];
  return [
    fact("State", stateChip(m.state), ` for ${duration(node.age)}`),
    fact("Activity", [m.phase !== "running" && m.phase, m.suspended && "suspended", m.phase !== "stopped" && (m.busy ? "busy" : "idle")]
      .filter(Boolean).join(", "), dim(`, after ${count(m.callbacks, "callback")}`)),
    fact("Mailbox", number(m.mailbox), dim(m.capacity < 0 ? ", unbounded" : ` of ${number(m.capacity)}`),
      m.blocked > 0 && `, ${count(m.blocked, "sender")} blocked`),
    m.postponed > 0 && fact("Postponed", number(m.postponed), dim(`, some for ${duration(m.postponedFor ?? 0)}`)),
    m.calls > 0 && fact("Open calls", number(m.calls)),
    m.timerCount > 0 && fact("Timers", m.timers
      ? lines(m.timers, t => [t.name || `${t.kind} timeout`, dim(` in ${duration(t.in)}`)], m.timerCount)
      : number(m.timerCount)),
    m.waits && fact("Waits on", lines(m.waits, waitLine)),
    m.waiters && fact("Holds up", lines(m.waiters, waitLine, m.waiterCount)),
  ];
}

function transitionsOf(node) {
  const transitions = node.transitions ?? [];
  return [
    heading("Transitions seen"),
    diagram(node.machine.state, node.edges ?? [], transitions),
    heading("Recent transitions"),
    transitions.length === 0 ? dim("None yet.") : html("table", {id: "transitions"}, [...transitions].reverse().map(t => html("tr", {},
      numberCell(dim(t.ago === undefined ? "earlier" : duration(t.ago) + " ago")),
      cell(`${t.from} → ${t.to}`),
      cell(t.event && html("span", {class: "dim", title: t.event}, shortEvent(t.event)), t.payload && html("div", {}, t.payload))))),
  ];
}

function detail(node) {
  const {machine, scope, supervisor, child, worker, func} = node;
  const children = node.children ?? [];
  return [
    html("h3", {}, nameOf(node), html("span", {class: "kind"}, node.kind), html("a", {class: "close", href: linkTo({id: ""})}, "Close")),
    node.path && html("p", {class: "dim"}, "in ", node.path.map((up, i) => [i > 0 && " › ", nodeLink(up)])),
    (node.trouble ?? []).map(t => html("div", {class: "alert " + tone(t)}, troubleName(t), html("span", {}, t.detail))),
    html("dl", {},
      machine && machineFacts(node, machine),
      node.task && fact("Running for", duration(node.age), node.task.cancelled && ", cancelled"),
      scope && fact("Tasks", `${number(scope.running)} running, ${number(scope.queued)} queued`, scope.limit > 0 && dim(`, limit ${scope.limit}`)),
      supervisor && [fact("Strategy", supervisor.strategy), fact("Restarts", number(supervisor.restarts), dim(" of its children"))],
      child && fact("Supervised", `as ${child.id}, ${count(child.restarts, "restart")}`,
        child.restarts > 0 && dim(`, the last ${duration(child.lastRestart)} ago`), !child.running && ", not running"),
      worker && [fact("Busy", `${Math.round(worker.busy * 100)}%`), fact("Queue", number(worker.queue)), fact("Rescues", number(worker.rescues))],
      func && fact(machine ? "Handler" : "Function", func.name, func.file && html("div", {class: "dim"}, `${func.file}:${func.line}`))),
    block("Exit reason", machine?.reason),
    block("Error", scope?.error),
    block("Cancelled by", scope?.cause !== scope?.error && scope.cause),
    block("Last error", child?.lastError ?? supervisor?.lastError),
    machine && transitionsOf(node),
    children.length > 0 && [heading("Owns"), html("table", {}, children.map(kid => html("tr", {},
      cell(dim(kid.group ? count(kid.group.count, kid.group.kind) : kid.kind), " ",
        kid.group ? searchLink(kid.group, nameOf(kid)) : nodeLink(kid)),
      numberCell(kid.age !== undefined && dim(duration(kid.age))))))],
    block("Data", node.data ?? (node.dataError && `The machine did not answer: ${node.dataError}`)),
  ];
}
