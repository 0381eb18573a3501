// What makes a page's figures live: values under the pointer, series that can be hidden, and PNG files.

const NEAREST_TIP_PIXELS = 40;
const PNG_SCALE = 2;

const tip = Object.assign(document.createElement("div"), { id: "tip", hidden: true });
document.body.append(tip);

const parsedTips = new WeakMap();
function tipsOf(series) {
  if (!parsedTips.has(series)) parsedTips.set(series, JSON.parse(series.dataset.tips));
  return parsedTips.get(series);
}

// The nearest point of each series, since several may lie on one another.
function tipsNear(svg, event) {
  const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const found = [];
  for (const series of svg.querySelectorAll("[data-tips]:not(.hidden)")) {
    let nearest = { distance: NEAREST_TIP_PIXELS };
    for (const [x, y, text] of tipsOf(series)) {
      const distance = Math.hypot(x - pointer.x, y - pointer.y);
      if (distance < nearest.distance) nearest = { distance, text, label: series.dataset.series };
    }
    if (nearest.text) found.push(nearest);
  }

  const least = Math.min(...found.map((it) => it.distance));
  return found.filter((it) => it.distance < least + 2);
}

function showTip(event) {
  const svg = event.target.closest?.(".panel svg");
  const near = svg ? tipsNear(svg, event) : [];
  tip.hidden = near.length === 0;
  tip.textContent = near.map(({ label, text }) => (label ? `${label}\n${text}` : text)).join("\n");

  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 4);
  tip.style.left = `${Math.max(left, 0)}px`;
  tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 10, 0)}px`;
}
addEventListener("pointermove", showTip);
addEventListener("pointerdown", showTip);
addEventListener("scroll", () => (tip.hidden = true));

for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    const wasShown = button.getAttribute("aria-pressed") === "true";
    button.setAttribute("aria-pressed", !wasShown);
    for (const series of button.closest("figure").querySelectorAll("[data-series]")) {
      if (series.dataset.series === button.value) series.classList.toggle("hidden", wasShown);
    }
  });
}

for (const button of document.querySelectorAll("button.png")) {
  button.addEventListener("click", async () => {
    const svgLink = button.previousElementSibling;
    const image = Object.assign(new Image(), { src: svgLink.href });
    await image.decode();

    const size = { width: image.width * PNG_SCALE, height: image.height * PNG_SCALE };
    const canvas = Object.assign(document.createElement("canvas"), size);
    canvas.getContext("2d").drawImage(image, 0, 0, size.width, size.height);

    const file = { href: canvas.toDataURL(), download: svgLink.download.replace(/svg$/, "png") };
    Object.assign(document.createElement("a"), file).click();
  });
}

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((it) => (it.open = true)));
