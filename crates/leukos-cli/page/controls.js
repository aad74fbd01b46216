// The filters, the class buttons, the header and the keys.

import { request } from "./api.js";
import { counted, find, grouped, make, offer, spoken, swatch } from "./dom.js";
import { described, showFailure } from "./session.js";

/** @typedef {import("./session.js").Session} Session */
/** @typedef {import("./gallery.js").Gallery} Gallery */

const CLASS_KEYS = "1234567890qwetyuiopasdfghjklcvbm";

/** @type {(session: Session, gallery: Gallery) => void} */
export function startControls(session, gallery) {
  startFilters(session, gallery);
  startHeader(session);
  const shortcuts = startClasses(session, gallery);
  addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.defaultPrevented || event.altKey || target.matches("input:not([type=checkbox]), dialog *")) return;
    const step = stepFor(event, session, gallery, shortcuts);
    if (!step) return;
    event.preventDefault();
    session.inTurn(step);
  });
}

/**
 * @param {KeyboardEvent} event
 * @param {Session} session
 * @param {Gallery} gallery
 * @param {Map<string, () => unknown>} shortcuts
 * @returns {(() => unknown) | undefined}
 */
function stepFor(event, session, gallery, shortcuts) {
  const [key, control] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
  if (event.target === gallery.view || event.target === document.body) {
    const { columns, height, rowHeight } = gallery.layout;
    const screen = columns * Math.max(1, Math.floor(height / rowHeight));
    const ways = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns, pageup: -screen, pagedown: screen, home: -Infinity, end: Infinity };
    const way = Object.entries(ways).find(([name]) => name === key)?.[1];
    if (way) return () => gallery.moveTo(gallery.cursor < 0 && key !== "end" ? 0 : gallery.cursor + way, event.shiftKey ? "extend" : control ? "keep" : "only");
    if (key === " ") return () => gallery.moveTo(gallery.cursor, "toggle");
  }
  if (control && (key === "z" || key === "y")) return () => session.takeStep(event.shiftKey || key === "y" ? "redo" : "undo");
  if (control) return key === "a" ? () => session.select([], true) : undefined;
  if (key === "escape" && !document.querySelector(":popover-open")) return () => (session.selected ? session.select([]) : session.show({}));
  if (key === "?") return () => find("button", "help-button").click();
  return shortcuts.get(key);
}

/** @type {(session: Session, gallery: Gallery) => void} */
function startFilters(session, gallery) {
  const { overview } = session;
  const [klass, label, show, order] = ["class", "label", "show", "order"].map((id) => find("select", id));
  const [file, above, upTo] = ["file", "score-above", "score-up-to"].map((id) => find("input", id));
  offer(label, [["", "Any given label"], ...overview.labels.map((name) => /** @type {[string, string]} */ ([name, `Given as ${spoken(name)}`]))]);
  /** @type {[string, string][]} */
  const kinds = [["all", "Reviewed or not"], ["unreviewed", "Not reviewed"], ["corrected", "Reviewed"], ["uncounted", "Cut or stuck"]];
  if (overview.kind === "smear" && overview.labels.length) kinds.push(["mislabelled", `Likely wrong labels (${grouped(overview.mislabelled)})`]);
  if (overview.is_dataset) kinds.push(["duplicates", `Duplicates (${grouped(overview.duplicates)})`]);
  offer(show, kinds);
  label.hidden = !overview.labels.length;
  find("span", "range").hidden = !overview.histogram;

  for (const control of [klass, label, show, order, file, above, upTo]) {
    control.onchange = () => {
      const [from, to] = [above, upTo].map((input) => (input.value ? input.valueAsNumber : undefined));
      const chosen = { class: klass.value || undefined, label: label.value || undefined, file: file.value || undefined, show: show.value, order: order.value };
      session.inTurn(() => session.show({ ...session.filter, ...chosen, above: from, up_to: to }));
    };
  }
  const overlays = find("span", "overlays");
  overlays.hidden = overview.kind === "phase";
  overlays.onchange = () => {
    gallery.overlays = `?${[...overlays.querySelectorAll("input")].map((box) => `${box.name}=${box.checked}`).join("&")}`;
    gallery.draw();
  };
  find("button", "reset").onclick = () => session.inTurn(() => session.show({}));
  find("button", "select-all").onclick = () => session.inTurn(() => session.select([], !session.selected));

  session.on(["state", "filter"], () => {
    const classes = session.state.classes.filter((known) => known.offered || known.count);
    offer(klass, [["", "All classes"], ...classes.map(({ name, count }) => /** @type {[string, string]} */ ([name, `${spoken(name)} (${grouped(count)})`]))], session.filter.class ?? "");
  });
  session.on(["filter"], () => {
    const { filter } = session;
    [label.value, show.value, order.value, file.value] = [filter.label ?? "", filter.show ?? "all", filter.order ?? "uncertain", filter.file ?? ""];
    [above.value, upTo.value] = [filter.above, filter.up_to].map((score) => String(score ?? ""));
    order.disabled = ["mislabelled", "duplicates"].includes(show.value);
  });
  session.on(["selection"], () => {
    const { filter, total, selected } = session;
    const where = (filter.nodes ? ` on ${counted(filter.nodes.length, "node")}` : "") + (filter.sample === undefined ? "" : ` in ${overview.samples[filter.sample]}`);
    find("span", "total").textContent = counted(total, "cell") + where + (selected ? `, ${grouped(selected)} selected` : "");
    Object.assign(find("button", "select-all"), { textContent: selected ? "Select none" : "Select all", hidden: !total });
    find("button", "reset").hidden = Object.entries(filter).every(([part, value]) => value === undefined || value === "all" || part === "order");
    Object.assign(find("p", "empty"), { hidden: total > 0, textContent: overview.cells ? "No cell meets these filters." : "The analysis found no cells in these images." });
  });
}

/** @type {(session: Session, gallery: Gallery) => Map<string, () => unknown>} */
function startClasses(session, gallery) {
  /** @type {Map<string, () => unknown>} */
  const shortcuts = new Map();
  const [bar, dialog, name] = [find("div", "classes"), find("dialog", "new-class"), find("input", "class-name")];
  /** @type {(key: string, content: (Node | string)[], step: () => unknown, needsCells?: boolean) => HTMLButtonElement} */
  const button = (key, content, step, needsCells = true) => {
    const guarded = () => (session.selected || !needsCells) && step();
    shortcuts.set(key, guarded);
    const onclick = () => {
      gallery.view.focus();
      session.inTurn(guarded);
    };
    return make("button", { className: needsCells ? "needs-cells" : "", onclick }, make("kbd", { hidden: !key }, key.toUpperCase()), ...content);
  };
  /** @type {(key: string, name: string, text?: string) => HTMLButtonElement} */
  const labeller = (key, name, text = spoken(name)) =>
    button(key, [swatch(session.colour(name)), text], () => gallery.correct({ action: "label", class: name }));
  dialog.onclose = () => {
    const correction = { action: /** @type {const} */ ("label"), class: name.value };
    if (dialog.returnValue) session.inTurn(() => gallery.correct(correction));
  };
  const ask = () => {
    name.value = dialog.returnValue = "";
    dialog.showModal();
  };
  session.on(["state"], () => {
    const classes = session.state.classes.filter((known) => known.offered && !["rejected", "not_screened"].includes(known.name));
    shortcuts.clear();
    bar.replaceChildren(
      ...classes.map((known, index) => labeller(CLASS_KEYS[index] ?? "", known.name)),
      labeller("x", "rejected", "reject"),
      button("r", ["restore"], () => gallery.correct({ action: "restore" })),
      button("n", ["new class…"], ask, false),
    );
  });
  session.on(["selection"], () => bar.querySelectorAll("button").forEach((button) => (button.disabled = button.className !== "" && !session.selected)));
  return shortcuts;
}

/** @param {Session} session */
function startHeader(session) {
  const actions = /** @type {const} */ (["undo", "redo"]);
  actions.forEach((action) => (find("button", action).onclick = () => session.inTurn(() => session.takeStep(action))));
  find("button", "print").onclick = () => print();
  find("div", "exports").querySelectorAll("button").forEach((button) => (button.onclick = () => download(button)));
  session.on(["state"], () => {
    actions.forEach((action) => (find("button", action).disabled = !session.steps[action].length));
    const lines = session.state.history.map(({ number, time, author, action, value, cells, counts }) =>
      make("li", {}, make(counts ? "span" : "s", {}, `${number}. ${described(action, value, cells)}`), make("small", {}, `${author}, ${new Date(time).toLocaleString()}`)));
    find("ol", "history").replaceChildren(...(lines.length ? lines : [make("li", { className: "hint" }, "Nothing has been corrected yet.")]));
  });
}

/** @param {HTMLButtonElement} button */
async function download(button) {
  button.disabled = true;
  try {
    const href = URL.createObjectURL(await (await request(`export/${button.dataset.file}`)).blob());
    make("a", { href, download: button.dataset.file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    showFailure("Could not export.", error);
  }
  button.disabled = false;
}
