// This file draws a machine's states and transitions. dagre places them, and a camera
// pans and zooms over the result. The camera starts at a size that can be read, on the
// current state, and follows that state until the user takes over.

const maxDiagramStates = 60, maxNameWidth = 200, boxHeight = 28, labelHeight = 16, titleHeight = 20;
const stateFont = "bold 12px ui-monospace, monospace", labelFont = "12px ui-monospace, monospace";
const minZoom = 0.1, readableZoom = 0.92, maxZoom = 3;

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, font) {
  ruler.font = font;
  return Math.ceil(ruler.measureText(defused(text)).width);
}

// fitted cuts text to a width. It measures, since a character may be of any width.
function fitted(text, font, width = maxNameWidth) {
  const characters = [...text].slice(0, 60);
  let shown = characters.join("");
  while (characters.length > 1 && textWidth(shown, font) > width) {
    characters.pop();
    shown = characters.join("") + "…";
  }
  return shown;
}

const edgeEvents = edge => fitted((edge.events ?? []).map(shortEvent).join(", "), labelFont);
const edgeLabel = edge => (edgeEvents(edge) + (edge.count > 1 ? ` ×${number(edge.count)}` : "")).trim();

// chartOf chooses what to draw: the latest states if there are too many, with their ancestors.
function chartOf(current, {edges = [], transitions = [], nesting = [], states = []}) {
  const seen = new Set([...edges.flatMap(e => [e.from, e.to]), ...states, current]);
  const byRecency = new Set([current, ...transitions.map(t => t.from).reverse(), ...seen]);
  const kept = new Set([...byRecency].slice(0, maxDiagramStates));
  const parentOf = new Map(nesting.map(n => [n.state, n.parent])), ownNames = new Map(nesting.map(n => [n.state, n.name]));
  const ancestors = state => parentOf.has(state) ? [parentOf.get(state), ...ancestors(parentOf.get(state))] : [];
  const composites = new Set([...kept].flatMap(ancestors));
  const leaves = [...seen].filter(state => kept.has(state) && !composites.has(state));
  return {
    leaves, composites: [...composites].sort(), parentOf, active: ancestors(current), omitted: seen.size - kept.size,
    nameOf: state => fitted(ownNames.get(state) ?? state, stateFont),
    edges: edges.filter(e => leaves.includes(e.from) && leaves.includes(e.to)),
  };
}

function runLayout({leaves, composites, parentOf, edges, nameOf}) {
  // dagre keeps nodes in plain objects, where a name such as "constructor" would not be safe.
  const all = [...leaves, ...composites], id = state => "s" + all.indexOf(state);
  const graph = new dagre.graphlib.Graph({compound: composites.length > 0});
  graph.setGraph({nodesep: 28, edgesep: 16, ranksep: composites.length > 0 ? 2 * titleHeight + 8 : 32, marginx: 16, marginy: 16});
  for (const state of leaves) graph.setNode(id(state), {width: textWidth(nameOf(state), stateFont) + 28, height: boxHeight});
  for (const state of composites) graph.setNode(id(state), {});
  for (const state of all) {
    if (composites.includes(parentOf.get(state))) graph.setParent(id(state), id(parentOf.get(state)));
  }
  for (const e of edges) {
    // There is room for a count, so that the picture does not move as the count grows.
    graph.setEdge(id(e.from), id(e.to), {width: textWidth(edgeEvents(e) + " ×9,999", labelFont), height: labelHeight, labelpos: "c"});
  }
  dagre.layout(graph);
  return {...graph.graph(), box: state => graph.node(id(state)), arrow: e => graph.edge(id(e.from), id(e.to))};
}

let lastLayout = {};

// layoutOf lays a chart out, unless it has the shape of the last one.
function layoutOf(chart) {
  const shape = JSON.stringify([chart.leaves, chart.composites, chart.edges.map(e => [e.from, e.to, e.events])]);
  if (lastLayout.shape !== shape) lastLayout = {shape, ...runLayout(chart)};
  return lastLayout;
}

// curve passes near each point, and stops short of the last to leave room for the head.
function curve(points) {
  const [tip, before] = [points.at(-1), points.at(-2)];
  const angle = Math.atan2(tip.y - before.y, tip.x - before.x);
  const back = (distance, turn) => `${tip.x - distance * Math.cos(angle + turn)},${tip.y - distance * Math.sin(angle + turn)}`;
  let path = `M${points[0].x},${points[0].y}`;
  for (let i = 1; i < points.length - 1; i++) {
    const [previous, point, next] = points.slice(i - 1, i + 2);
    path += `L${(previous.x + 2 * point.x) / 3},${(previous.y + 2 * point.y) / 3}`;
    path += `Q${point.x},${point.y} ${(next.x + 2 * point.x) / 3},${(next.y + 2 * point.y) / 3}`;
  }
  return {path: path + "L" + back(6, 0), head: `${tip.x},${tip.y} ${back(9, 0.42)} ${back(9, -0.42)}`};
}

// loop goes from a box's right side to its label and back.
function loop(box, label) {
  const x = box.x + box.width / 2, far = Math.max(x + 18, label.x - label.width / 2);
  return [{x, y: box.y - 7}, {x: far, y: box.y - 12}, {x: far, y: box.y + 12}, {x, y: box.y + 7}];
}

function drawEdge(layout, edge, isLatest) {
  const arrow = layout.arrow(edge);
  const {path, head} = curve(edge.from === edge.to ? loop(layout.box(edge.from), arrow) : arrow.points);
  return svg("g", {class: isLatest ? "edge latest" : "edge"},
    svg("title", {}, `from ${edge.from}\nto ${edge.to}\n${count(edge.count, "time")}\n${(edge.events ?? []).join("\n")}`),
    svg("path", {d: path}), svg("polygon", {points: head}),
    svg("text", {x: arrow.x, y: arrow.y, "text-anchor": "middle"}, edgeLabel(edge)));
}

const rectangle = ({x, y, width, height}) => svg("rect", {x: x - width / 2, y: y - height / 2, width, height, rx: 7});

function drawState(box, state, name, isCurrent) {
  return svg("g", {class: isCurrent ? "box current" : "box"}, svg("title", {}, state), rectangle(box),
    svg("text", {x: box.x, y: box.y, "text-anchor": "middle"}, name));
}

function drawComposite(box, state, isActive) {
  return svg("g", {class: isActive ? "composite active" : "composite"}, svg("title", {}, state), rectangle(box));
}

// A composite's name is drawn over the arrows, since dagre keeps no room for it.
function drawCompositeName(box, name, isActive) {
  const shown = fitted(name, stateFont, box.width - 16);
  const x = box.x - box.width / 2 + 8 + textWidth(shown, stateFont) / 2, y = box.y - box.height / 2 + titleHeight / 2 + 1;
  return svg("text", {class: isActive ? "composite-name active" : "composite-name", x, y, "text-anchor": "middle"}, shown);
}

// The camera shows the diagram's point (x, y) in the middle of the frame.
let camera = {};
let diagramIsLarge = false;

// diagram draws what is known of a machine. owner tells one machine from another.
function diagram(owner, {state}, known) {
  const chart = chartOf(state, known), layout = layoutOf(chart), latest = known.transitions?.at(-1);
  if (camera.owner !== owner) camera = {owner, following: true};
  Object.assign(camera, {layout, current: layout.box(state)});
  const area = composite => layout.box(composite).width * layout.box(composite).height;
  return [
    html("div", {class: diagramIsLarge ? "diagram large" : "diagram", "data-key": "diagram"},
      html("div", {class: "tools"},
        button("zoom-in", "+", {"aria-label": "Zoom in"}), button("zoom-out", "−", {"aria-label": "Zoom out"}),
        button("zoom-fit", "Fit"), button("zoom-current", "Current"), button("diagram-size", diagramIsLarge ? "Shrink" : "Enlarge")),
      svg("svg", {height: Math.min(370, Math.max(90, layout.height)), role: "img", tabindex: 0, "aria-label": `State diagram; the current state is ${state}. Arrow keys pan it.`},
        svg("g", {id: "scene", transform: camera.transform},
          chart.composites.toSorted((a, b) => area(b) - area(a)).map(s => drawComposite(layout.box(s), s, chart.active.includes(s))),
          chart.edges.map(e => drawEdge(layout, e, e.from === latest?.from && e.to === latest?.to)),
          chart.composites.map(s => drawCompositeName(layout.box(s), chart.nameOf(s), chart.active.includes(s))),
          chart.leaves.map(s => drawState(layout.box(s), s, chart.nameOf(s), s === state))))),
    chart.omitted > 0 && html("p", {class: "dim"}, `${count(chart.omitted, "older state")} left out.`),
  ];
}

const diagramFrame = () => document.querySelector(".diagram svg")?.getBoundingClientRect();
const zoomToFit = frame => Math.min(1, frame.width / camera.layout.width, frame.height / camera.layout.height);

// aimCamera follows each change to the page, since it needs the size of the frame.
function aimCamera() {
  const frame = diagramFrame();
  if (!frame?.width) return;
  if (camera.following) {
    camera.zoom = Math.max(readableZoom, zoomToFit(frame));
    // Go as near to the current state as is possible without showing space beyond the diagram.
    const near = (target, size, room) => size <= room ? size / 2 : Math.min(Math.max(target, room / 2), size - room / 2);
    camera.x = near(camera.current.x, camera.layout.width, frame.width / camera.zoom);
    camera.y = near(camera.current.y, camera.layout.height, frame.height / camera.zoom);
  }
  const {x, y, zoom} = camera;
  camera.transform = `translate(${frame.width / 2 - x * zoom} ${frame.height / 2 - y * zoom}) scale(${zoom})`;
  document.getElementById("scene").setAttribute("transform", camera.transform);
}

// pan moves the picture by so many pixels.
function pan(dx, dy) {
  Object.assign(camera, {following: false, x: camera.x - dx / camera.zoom, y: camera.y - dy / camera.zoom});
  aimCamera();
}

// zoomBy keeps still the point that is (dx, dy) pixels from the middle of the frame.
function zoomBy(factor, dx = 0, dy = 0) {
  pan(-dx, -dy);
  camera.zoom = Math.min(maxZoom, Math.max(minZoom, camera.zoom * factor));
  pan(dx, dy);
}

function zoomAt(factor, clientX, clientY) {
  const frame = diagramFrame();
  zoomBy(factor, clientX - frame.left - frame.width / 2, clientY - frame.top - frame.height / 2);
}

const diagramActions = {
  "zoom-in": () => zoomBy(1.25),
  "zoom-out": () => zoomBy(0.8),
  "zoom-fit": () => Object.assign(camera,
    {following: false, zoom: zoomToFit(diagramFrame()), x: camera.layout.width / 2, y: camera.layout.height / 2}),
  "zoom-current": () => { camera.following = true; },
  "diagram-size": () => { diagramIsLarge = !diagramIsLarge; },
};

// One pointer drags the picture, and two pinch it.
const pointers = new Map();
const inDiagram = event => event.target.closest?.(".diagram svg");

document.addEventListener("pointerdown", event => {
  if (!inDiagram(event)) return;
  inDiagram(event).setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
});
document.addEventListener("pointermove", event => {
  const last = pointers.get(event.pointerId);
  if (!last || !diagramFrame()) return;
  const other = [...pointers.values()].find(p => p.pointerId !== event.pointerId);
  const distance = p => Math.max(1, Math.hypot(p.clientX - other.clientX, p.clientY - other.clientY));
  if (other) zoomAt(distance(event) / distance(last), other.clientX, other.clientY);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
  pointers.set(event.pointerId, event);
});
for (const end of ["pointerup", "pointercancel"]) document.addEventListener(end, event => pointers.delete(event.pointerId));
document.addEventListener("wheel", event => {
  if (!inDiagram(event)) return;
  event.preventDefault();
  zoomAt(Math.exp(-Math.max(-120, Math.min(120, event.deltaY)) / 500), event.clientX, event.clientY);
}, {passive: false});
document.addEventListener("keydown", event => {
  const move = {
    ArrowLeft: () => pan(40, 0), ArrowRight: () => pan(-40, 0), ArrowUp: () => pan(0, 40), ArrowDown: () => pan(0, -40),
    "+": () => zoomBy(1.25), "-": () => zoomBy(0.8),
  }[event.key];
  if (!move || !inDiagram(event)) return;
  event.preventDefault();
  move();
});
window.addEventListener("resize", aimCamera);
