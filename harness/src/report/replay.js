const root = document.getElementById("replay");
const slider = root.querySelector("input");
const button = root.querySelector("button");
const colours = ["#d55e00", "#0072b2", "#009e73", "#e69f00", "#56b4e9", "#cc79a7", "#5a5a5a", "#968c14"];
const panels = [...root.querySelectorAll("canvas")].map((canvas) => ({ canvas, ...JSON.parse(canvas.dataset.replay) }));
slider.max = Math.max(...panels.map((panel) => panel.frames.at(-1)[0]));

function draw({ canvas, hosts, observer, players, frames, changes, server }, time) {
  const pen = canvas.getContext("2d");
  const scale = (canvas.width - 80) / 1000;
  const at = ([x, y]) => [40 + x * scale, 40 + y * scale];
  const places = (frames.findLast((frame) => frame[0] <= time) ?? frames[0])[1];
  const relays = new Map(players.map((player) => [player, server === null ? [] : [server]]));
  for (const change of changes) if (change.at_ms <= time) relays.set(change.from, change.via);
  // A relay that does not play, or is not drawn, stands at the top edge.
  const place = (host) => (players.includes(host) ? at(places[players.indexOf(host)][0]) : [40 + ((host * 97) % 600), 24]);
  const circle = (point, radius) => (pen.beginPath(), pen.arc(...point, radius, 0, 7));
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.font = "24px sans-serif";
  players.forEach((player, index) => {
    const via = relays.get(player);
    pen.strokeStyle = via.length ? colours[index] : "#ccc";
    pen.lineWidth = via.length ? 5 : 2;
    pen.beginPath();
    for (const host of [player, ...via, observer]) pen.lineTo(...place(host));
    if (player !== observer) pen.stroke();
    pen.fillStyle = "#666";
    for (const host of via) if (!players.includes(host)) pen.fillText("■ " + hosts[host], place(host)[0] - 8, 32);
  });
  players.forEach((player, index) => {
    const [truth, seen] = places[index];
    pen.fillStyle = pen.strokeStyle = colours[index];
    pen.lineWidth = 3;
    circle(at(truth), 9);
    pen.fill();
    if (seen) circle(at(seen), 14), pen.stroke();
    pen.fillText(hosts[player] + (player === observer ? " (viewer)" : ""), at(truth)[0] + 18, at(truth)[1] - 14);
  });
}

function show() {
  root.querySelector("output").textContent = (slider.value / 1000).toFixed(1) + " s";
  for (const panel of panels) draw(panel, Number(slider.value));
}

let timer = null;
button.addEventListener("click", () => {
  const step = () => ((slider.value = (Number(slider.value) + 100) % slider.max), show());
  timer = timer === null ? setInterval(step, 100) : (clearInterval(timer), null);
  button.textContent = timer === null ? "Play" : "Pause";
});
slider.addEventListener("input", show);
show();
