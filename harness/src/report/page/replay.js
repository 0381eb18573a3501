// Plays a trial back: its links and paths, and the game through one player's eyes.

const FRAME_MS = 100;
const WORLD_SIZE = 1000;
const WORLD_MARGIN = 24;
const NOTABLE_LOSS_PCT = 5;
const MOST_HOSTS_LABELLED = 4;
const MOST_ROUTES_LISTED = 6;

function add(parent, name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  parent.append(element);
}

function addLine(parent, points, attributes) {
  add(parent, "polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" "), fill: "none", ...attributes });
}

// The outline keeps it readable over lines.
function addLabel(parent, { x, y }, text, fill = "var(--ink)") {
  const outline = { stroke: "var(--paper)", "stroke-width": 7, "stroke-linejoin": "round", "paint-order": "stroke" };
  add(parent, "text", { x, y: y + 4, fill, "font-size": 11, "text-anchor": "middle", ...outline }, text);
}

function between(from, to, share) {
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function placeOn(walk, seconds) {
  const next = walk.findIndex((waypoint) => waypoint.at_s > seconds);
  if (next <= 0) return walk.at(next);
  const [from, to] = [walk[next - 1], walk[next]];
  return between(from, to, (seconds - from.at_s) / (to.at_s - from.at_s));
}

// Each pair of hosts has one line, with the worse of its two directions.
function drawLinks(layer, { links, hosts }, places, seconds) {
  const worse = new Map();
  for (const { from, to, states } of links) {
    const state = states.findLast((it) => it.at_s <= seconds);
    const key = [from, to].sort().join();
    const isSlower = state.delay_ms > states[0].delay_ms * 1.5 + 5;
    if (!worse.has(key) || state.loss_pct > worse.get(key).loss_pct) worse.set(key, { from, to, isSlower, ...state });
  }

  const labels = [];
  for (const { from, to, delay_ms, loss_pct, isSlower } of worse.values()) {
    const isHarmed = loss_pct >= NOTABLE_LOSS_PCT || isSlower;
    const stroke = isHarmed ? "var(--orange)" : "var(--faint)";
    addLine(layer, [places[from], places[to]], { stroke, "stroke-dasharray": isHarmed ? "4 3" : "none" });

    const loss = loss_pct >= 0.5 ? `, ${loss_pct.toFixed(0)}% lost` : "";
    const text = delay_ms === null ? "cut" : `${delay_ms.toFixed(delay_ms < 10 ? 1 : 0)} ms${loss}`;
    const at = between(places[from], places[to], hosts.length > 3 ? 0.35 : 0.5);
    if (isHarmed || hosts.length <= MOST_HOSTS_LABELLED) labels.push([at, text, isHarmed ? stroke : "var(--muted)"]);
  }
  return labels;
}

// The paths that differ from those that the mode starts with.
function changedPaths({ changes, server }, seconds) {
  const paths = new Map();
  for (const { at_ms, from, to, via } of changes) {
    if (at_ms > seconds * 1000) break;
    const isFirstPath = via.join() === String(server ?? "");
    if (isFirstPath) paths.delete(`${from} ${to}`);
    else paths.set(`${from} ${to}`, [from, ...via, to]);
  }
  return [...paths.values()];
}

function drawNetwork(layer, trial, paths, seconds) {
  const places = trial.walks.map((walk) => placeOn(walk, seconds));
  const labels = drawLinks(layer, trial, places, seconds);
  for (const path of paths) {
    addLine(layer, path.map((host) => places[host]), { stroke: trial.colour, "stroke-width": 3, opacity: 0.6 });
  }

  for (const label of labels) addLabel(layer, ...label);
  places.forEach(({ x, y }, host) => {
    add(layer, "circle", { cx: x, cy: y, r: 5, fill: "var(--ink)" });
    addLabel(layer, { x, y: y - 14 }, trial.hosts[host]);
  });
}

function drawGame(layer, { hosts, game, colours }, seconds) {
  const { width, height } = layer.ownerSVGElement.viewBox.baseVal;
  const inDrawing = ([x, y]) => ({
    x: WORLD_MARGIN + (x / WORLD_SIZE) * (width - 2 * WORLD_MARGIN),
    y: WORLD_MARGIN + (y / WORLD_SIZE) * (height - 2 * WORLD_MARGIN),
  });
  const [, characters] = game.frames.findLast(([at_ms]) => at_ms <= seconds * 1000) ?? game.frames[0];

  characters.forEach(([truth, seen], place) => {
    const [player, colour, { x, y }] = [game.players[place], colours[place % colours.length], inDrawing(truth)];
    add(layer, "circle", { cx: x, cy: y, r: 4, fill: colour });
    if (seen) add(layer, "circle", { cx: inDrawing(seen).x, cy: inDrawing(seen).y, r: 7, fill: "none", stroke: colour });
    addLabel(layer, { x, y: y - 15 }, hosts[player] + (player === game.observer ? " (viewer)" : ""), colour);
  });
}

function drawPanel({ element, trial }, seconds) {
  const [network, game] = [".network", ".game"].map((it) => element.querySelector(`${it} svg > g:last-child`));
  const paths = changedPaths(trial, seconds);
  for (const layer of [network, game]) layer?.replaceChildren();
  if (network) drawNetwork(network, trial, paths, seconds);
  if (game) drawGame(game, trial, seconds);

  const listed = paths.slice(0, MOST_ROUTES_LISTED).map((path) => path.map((host) => trial.hosts[host]).join("→"));
  const more = paths.length > listed.length ? ` and ${paths.length - listed.length} more` : "";
  element.querySelector(".routes").textContent = paths.length ? `Changed: ${listed.join(", ")}${more}` : "No path is changed.";
}

function startReplay(root) {
  const [slider, button] = [root.querySelector("input"), root.querySelector("button")];
  const panelOf = (element) => ({ element, trial: JSON.parse(element.dataset.replay) });
  const panels = [...root.querySelectorAll("[data-replay]")].map(panelOf);
  for (const svg of root.querySelectorAll("svg")) add(svg, "g", {});

  const show = (ms) => {
    slider.value = ms;
    root.querySelector("output").textContent = `${(slider.value / 1000).toFixed(1)} s`;
    for (const panel of panels) drawPanel(panel, slider.value / 1000);
  };
  slider.addEventListener("input", () => show(slider.value));
  for (const mark of root.querySelectorAll(".marks button")) mark.addEventListener("click", () => show(mark.value));

  let timer = null;
  button.addEventListener("click", () => {
    clearInterval(timer);
    timer = timer ? null : setInterval(() => show((Number(slider.value) + FRAME_MS) % slider.max), FRAME_MS);
    button.textContent = timer ? "Pause" : "Play";
  });
  show(0);
}
document.querySelectorAll("#replay").forEach(startReplay);
