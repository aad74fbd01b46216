// The errors, in multiples of the analysis's threshold, and a threshold to drag.

import * as api from "./api.js";
import { cleared, eachFrame, find, make, rounded } from "./dom.js";
import { showFailure } from "./session.js";

const AXIS_PX = 18;
const NEIGHBOURS = 6;
const KEY_FACTOR = 1.03;

/** @type {(session: import("./session.js").Session, histogram: api.Histogram) => void} */
export function startHistogram(session, { low, high, counts }) {
  const canvas = find("canvas", "histogram");
  const saved = () => session.state.review.threshold ?? 1;
  let [threshold, dragging, busy] = [saved(), false, false];
  /** @param {number} score */
  const xOf = (score) => (canvas.clientWidth * Math.log(score / low)) / Math.log(high / low);

  const draw = eachFrame(() => {
    const [context, width, floor] = [cleared(canvas), canvas.clientWidth / counts.length, canvas.clientHeight - AXIS_PX];
    const [x, most] = [xOf(threshold), Math.sqrt(Math.max(...counts))];
    counts.forEach((count, bin) => {
      const height = count && Math.max(1.5, ((floor - 16) * Math.sqrt(count)) / most);
      context.fillStyle = (bin + 0.5) * width > x ? "#d55e00" : "#0072b2";
      context.fillRect(bin * width, floor - height, width - 1, height);
    });
    Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "center", fillStyle: "#566270" });
    context.fillRect(0, floor, canvas.clientWidth, 0.5);
    const ticks = [0.05, 0.2, 0.5, 1, 2, 5, 20].filter((tick) => xOf(tick) > 10 && xOf(tick) < canvas.clientWidth - 10);
    ticks.forEach((tick) => context.fillText(`${tick}×`, xOf(tick), floor + 14));
    context.fillStyle = "#1c2530";
    context.fillRect(x - 1, 8, 2, floor - 8);
    context.roundRect(x - 18, 0, 36, 16, 8);
    context.fill();
    context.fillStyle = "white";
    context.fillText(rounded(threshold), x, 12);
  });

  /** The cells on either side follow the drag, one request at a time. */
  async function showSides() {
    if (busy) return;
    const score = threshold;
    busy = true;
    const sides = [api.tiles({ up_to: score, order: "strange" }, 0, NEIGHBOURS), api.tiles({ above: score, order: "typical" }, 0, NEIGHBOURS)];
    const [below, above] = await Promise.all(sides).finally(() => (busy = false));
    /** @param {api.Tile} tile */
    const button = ({ id, score }) =>
      make("button", { title: `Cell ${id}, error ${rounded(score ?? 0)}`, onclick: () => session.inspect(id) }, make("img", { src: `thumbnail/${id}`, alt: `Cell ${id}` }));
    find("div", "below").replaceChildren(...below.cells.map(button));
    find("div", "above").replaceChildren(...above.cells.map(button));
    find("span", "flag-count").textContent = `${above.total.toLocaleString("en")} above the threshold`;
    if (score !== threshold) await showSides();
  }

  /** @param {number} score */
  function moveTo(score) {
    threshold = Number(rounded(Math.min(high, Math.max(low, score))));
    Object.assign(canvas, { ariaValueNow: threshold, ariaValueMin: low, ariaValueMax: high });
    draw();
    showSides().catch((error) => showFailure("Could not load the cells.", error));
  }

  function release() {
    const score = threshold;
    if (dragging && rounded(score) !== rounded(saved())) session.inTurn(() => session.save({ action: "threshold", score }));
    dragging = false;
  }

  /** @param {PointerEvent} event */
  const follow = (event) => dragging && moveTo(low * (high / low) ** (event.offsetX / canvas.clientWidth));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    dragging = event.button === 0;
    follow(event);
  };
  canvas.onpointermove = follow;
  canvas.onkeydown = (event) => {
    const way = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    if (!way) return;
    event.preventDefault();
    dragging = true;
    moveTo(threshold * KEY_FACTOR ** way);
  };
  canvas.onpointerup = canvas.onkeyup = canvas.onblur = release;
  new ResizeObserver(draw).observe(canvas);
  let started = false;
  session.on(["state"], () => {
    if (!dragging && (!started || rounded(saved()) !== rounded(threshold))) moveTo(saved());
    started = true;
  });
}
