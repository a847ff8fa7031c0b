// This file keeps the latest answer of the program, and knows whether that is fresh.
//
// There is one request for the tree at a time. If it takes long, the program may be
// large or it may be frozen, so a cheap request for "alive" tells which. That one also
// names the process, so a restart is noticed even while the old connection hangs.

const refreshEvery = 1000, longestRest = 4000, overdueAfter = 1200, aliveWithin = 1200, giveUpAfter = 60000;

const feed = {
  tree: undefined,  // the latest answer
  asked: undefined, // the place that it was for
  failure: "",      // why it is stale, if it is
  slow: false,      // the program is alive, and still working on the answer
  paused: false,
};
let request, nextRefresh;

const address = name => `${location.origin}${location.pathname}${name}`;

// refresh rests for longer after a slow answer, to spare a large program.
async function refresh() {
  stopRefreshing();
  const mine = request = new AbortController(), asked = place(), start = performance.now();
  const limit = setTimeout(() => mine.abort(), giveUpAfter);
  const overdue = setInterval(() => checkAlive(mine), overdueAfter);
  let answer, failure = "";
  try {
    const response = await fetch(address(`tree.json?${asked}`), {signal: mine.signal});
    if (response.ok) answer = await response.json();
    else failure = `Error ${response.status}`;
  } catch {
    failure = "No answer";
  }
  clearTimeout(limit);
  clearInterval(overdue);
  if (mine !== request) return;

  const wasFresh = !feed.failure;
  request = undefined;
  Object.assign(feed, {failure, slow: false}, answer && {tree: answer, asked});
  const rest = answer && wasFresh ? Math.min(longestRest, 3 * (performance.now() - start)) : 0;
  if (!document.hidden) refreshIn(Math.max(refreshEvery, rest));
  if (answer) answered();
  render();
}

function refreshIn(milliseconds) {
  clearTimeout(nextRefresh);
  nextRefresh = setTimeout(refresh, milliseconds);
}

function stopRefreshing() {
  clearTimeout(nextRefresh);
  request?.abort();
  request = undefined;
}

async function checkAlive(waitingFor) {
  let instance;
  try {
    const response = await fetch(address("alive"), {signal: AbortSignal.timeout(aliveWithin)});
    if (response.ok) instance = await response.text();
  } catch {
    // It is not alive.
  }
  if (request !== waitingFor) return;
  if (instance && feed.tree && instance !== feed.tree.instance) return refresh();
  Object.assign(feed, {failure: instance ? "" : "No answer", slow: Boolean(instance)});
  render();
}

function setPaused(paused) {
  feed.paused = paused;
  if (paused) stopRefreshing();
  else refresh();
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !feed.paused) refresh();
});
