// One cell in its field, with its measurements and why it was flagged.

import * as api from "./api.js";
import { find, make, rounded, spoken, swatch } from "./dom.js";

/** Keys that are held down pass cells faster than their fields can be read. */
const FIELD_DELAY_MS = 120;

/** @param {import("./session.js").Session} session */
export function startDetails(session) {
  const panel = find("section", "details");
  session.on(["cell", "state"], async () => {
    if (session.cell === undefined) return panel.replaceChildren(make("p", { className: "hint" }, "Click a cell to see it in its field, with its measurements."));
    const cell = await api.details(session.cell);
    if (cell.id !== session.cell) return;
    const [reason, label] = ["reason", "label"].map((column) => cell.values.find((value) => value.column === column)?.text);
    const story = [
      cell.corrected ? `By ${cell.corrected.author}, ${new Date(cell.corrected.time).toLocaleString()}.` : "",
      cell.class === cell.before ? "" : `Before review: ${spoken(cell.before)}.`,
      label ? `Given as ${spoken(label)}.` : "",
    ];
    const onclick = () => session.inTurn(() => session.show({ file: cell.source, order: "found" }));
    const rows = cell.values.filter((value) => value.measured).map(({ title, text, unit }) =>
      make("tr", {}, make("th", { scope: "row" }, spoken(title)), make("td", {}, `${/^\d+$/.test(text) ? text : rounded(Number(text))} ${unit}`)));
    panel.replaceChildren(
      make("h2", {}, swatch(session.colour(cell.class)), `Cell ${cell.id}: ${spoken(cell.class)}`),
      make("p", { className: "hint" }, story.join(" ")),
      make("p", { className: "reason", hidden: !reason }, `Flagged: ${reason}`),
      field(cell),
      make("p", { className: "hint" }, cell.source + (session.overview.kind === "phase" ? `, frame ${cell.frame}` : ""), make("button", { className: "link", onclick }, "Show its cells")),
      make("table", {}, make("tbody", {}, ...rows)),
    );
  });
}

/** @param {api.Details} cell */
function field({ id, bounds: [left, top, width, height], image: [across, down] }) {
  const [picture, ring, address] = [make("img", { alt: "The cell's field" }), make("i"), `field/${id}`];
  const side = 1.5 * Math.max(width, height);
  const [x, y, w, h] = [(left + width / 2) / across, (top + height / 2) / down, side / across, side / down].map((share) => 100 * share);
  ring.style.cssText = `left: ${x}%; top: ${y}%; width: ${w}%; height: ${h}%`;
  picture.style.aspectRatio = `${across} / ${down}`;
  const frame = make("a", { className: "field", href: address, target: "_blank", title: "Open the whole field" }, picture, ring);
  picture.onerror = () =>
    api.request(address).catch((error) => frame.replaceWith(make("img", { src: `thumbnail/${id}`, alt: "" }), make("p", { className: "hint" }, `The field cannot be shown: ${error.message}`)));
  setTimeout(() => picture.isConnected && (picture.src = address), FIELD_DELAY_MS);
  return frame;
}
