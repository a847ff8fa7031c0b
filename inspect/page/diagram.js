
// An arc diagram needs no search for a layout, and never moves a state when a new
// one is seen. States stand in a column, in order of appearance. An edge to the
// next is straight; other edges down bow out to the right, and edges up to the left.
const maxStates = 16, rowHeight = 58, boxHeight = 26, charWidth = 7.3, labelWidth = 6.4;

const clip = (text, n) => [...text].length > n ? [...text].slice(0, n - 1).join("") + "…" : text;
const shortEvent = name => name.replace(/^[^(]*\((.*)\)$/, "$1").replace(/^\*?\w+\./, "");

function diagram(current, edges, transitions) {
  const seen = [...new Set([...edges.flatMap(e => [e.from, e.to]), current])];
  const lately = new Set([current, ...transitions.map(t => t.from).reverse(), ...seen]);
  const kept = new Set([...lately].slice(0, maxStates));
  const states = seen.filter(state => kept.has(state));
  const half = Math.max(...states.map(state => clip(state, 20).length), 6) * charWidth / 2 + 10;
  const y = state => states.indexOf(state) * rowHeight;
  const latest = transitions.at(-1);
  const labelled = new Set();
  let left = -half, right = half;

  const arrows = edges.filter(e => kept.has(e.from) && kept.has(e.to)).map(e => {
    const events = e.events ?? [];
    const label = clip(events.map(shortEvent).join(", "), 16) + (e.count > 1 ? ` ×${number(e.count)}` : "");
    const from = y(e.from), to = y(e.to), span = (to - from) / rowHeight, side = span < 0 ? -1 : 1;
    let path, head, x, middle = (from + to) / 2;
    if (span === 1) {
      const tip = to - boxHeight / 2;
      path = `M0 ${from + boxHeight / 2}V${tip - 6}`;
      head = `0,${tip} -4,${tip - 8} 4,${tip - 8}`;
      x = 8;
    } else {
      const edge = side * half, bow = side * (22 + 20 * Math.abs(span));
      const start = from + side * 6, end = to - side * 6;
      path = `M${edge} ${start}C${edge + bow} ${start} ${edge + bow} ${end} ${edge + side * 6} ${end}`;
      head = `${edge},${end} ${edge + side * 8},${end - 4} ${edge + side * 8},${end + 4}`;
      x = edge + bow * 0.76 + side * 5;
      while (labelled.has(side + ":" + middle)) middle += 13;
      labelled.add(side + ":" + middle);
    }
    const reach = x + side * label.length * labelWidth;
    [left, right] = [Math.min(left, reach), Math.max(right, reach)];
    return svg("g", {class: e.from === latest?.from && e.to === latest?.to ? "edge latest" : "edge"},
      svg("title", {}, `${e.from} → ${e.to}, ${count(e.count, "time")}\n${events.join("\n")}`),
      svg("path", {d: path}), svg("polygon", {points: head}),
      svg("text", {x, y: middle, "text-anchor": side < 0 ? "end" : "start"}, label));
  });

  const boxes = states.map(state => svg("g", {class: state === current ? "box current" : "box"},
    svg("title", {}, state),
    svg("rect", {x: -half, y: y(state) - boxHeight / 2, width: 2 * half, height: boxHeight, rx: 7}),
    svg("text", {y: y(state), "text-anchor": "middle"}, clip(state, 20))));

  const margin = 10, top = -boxHeight / 2 - margin;
  const width = right - left + 2 * margin, height = (states.length - 1) * rowHeight - 2 * top;
  return [
    html("div", {class: "diagram"}, svg("svg", {
      width: "100%", height, viewBox: `${left - margin} ${top} ${width} ${height}`,
      role: "img", "aria-label": `State diagram; the current state is ${current}`,
    }, arrows, boxes)),
    seen.length > states.length && html("p", {class: "dim"}, `The latest ${states.length} of ${seen.length} states.`),
  ];
}
