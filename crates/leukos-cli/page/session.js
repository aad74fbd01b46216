// What this tab is looking at, and its corrections. The panels listen to it, and not to each other.

import * as api from "./api.js";
import { counted, find, rounded, spoken } from "./dom.js";

/** Okabe and Ito's palette, then Tol's. A colour never stands without its name. */
const COLOURS = ["#0072b2", "#009e73", "#cc79a7", "#e69f00", "#332288", "#56b4e9", "#882255", "#f0e442", "#44aa99", "#999933"];
const SET_APART = new Map([["flagged", "#d55e00"], ["unidentified", "#d55e00"], ["rejected", "#3a3f45"], ["not_screened", "#9aa5b0"]]);
const POLL_MS = 2000;

/** @typedef {"state" | "filter" | "selection" | "cell"} Topic */

/**
 * @param {string} title
 * @param {unknown} error
 */
export function showFailure(title, error) {
  find("span", "failure-text").textContent = `${title} ${error instanceof Error ? error.message : error}`;
  find("div", "failure").hidden = false;
}

export class Session {
  /** @type {api.Filter} */
  filter = {};
  /** With `all`, every cell that meets the filter is selected but for `ids`. */
  selection = { all: false, ids: /** @type {Set<number>} */ (new Set()) };
  /** The cells that meet the filter. */
  total = 0;
  /** The sample whose differential is shown. */
  sample = 0;
  /** @type {number | undefined} The cell whose details are shown. */
  cell;
  /** The numbers of this tab's own corrections. It never undoes another's. */
  steps = { undo: /** @type {number[]} */ ([]), redo: /** @type {number[]} */ ([]) };
  /** @type {[Topic, () => unknown][]} */
  #listeners = [];
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /**
   * @param {api.Overview} overview
   * @param {api.State} state
   */
  constructor(overview, state) {
    this.overview = overview;
    this.state = state;
    Object.assign(this.steps, JSON.parse(sessionStorage.getItem(location.pathname) ?? "{}"));
    setInterval(() => document.hidden || this.#poll(), POLL_MS);
    addEventListener("focus", () => this.#poll());
  }

  /** @type {(topics: Topic[], listener: () => unknown) => void} */
  on(topics, listener) {
    topics.forEach((topic) => this.#listeners.push([topic, listener]));
  }

  /** @param {Topic[]} topics */
  async announce(...topics) {
    const listeners = new Set(this.#listeners.filter(([topic]) => topics.includes(topic)).map(([, listener]) => listener));
    await Promise.all([...listeners].map((listener) => listener()));
  }

  /**
   * Runs `step` once all earlier ones are done, so that quick keys act on what they would have seen.
   * @param {() => unknown} step
   */
  inTurn(step) {
    this.#queue = this.#queue.then(step).catch((error) => showFailure("Could not load.", error));
  }

  async refresh() {
    this.state = await api.state(this.sample);
    await this.announce("state");
  }

  async #poll() {
    // A server that is gone is reported by the next thing that needs it.
    const version = await api.version().catch(() => 0);
    this.inTurn(() => version > this.state.version && this.refresh());
  }

  /** @param {api.Filter} filter */
  async show(filter, all = false) {
    [this.filter, this.selection] = [filter, { all, ids: new Set() }];
    await this.announce("filter", "selection");
  }

  /** @param {Iterable<number>} ids */
  select(ids, all = false) {
    this.selection = { all, ids: new Set(ids) };
    return this.announce("selection");
  }

  /** @param {number} id */
  inspect(id) {
    this.cell = id;
    this.announce("cell").catch((error) => showFailure("Could not load the cell.", error));
  }

  /** @param {number} id */
  isSelected = (id) => this.selection.all !== this.selection.ids.has(id);

  get selected() {
    return this.selection.all ? this.total - this.selection.ids.size : this.selection.ids.size;
  }

  /** @returns {api.Cells} */
  get selectedCells() {
    const ids = [...this.selection.ids];
    return this.selection.all ? { filter: this.filter, except: ids } : ids;
  }

  /** @param {string} name */
  colour(name) {
    const others = this.state.classes.filter((known) => !SET_APART.has(known.name));
    return SET_APART.get(name) ?? COLOURS[Math.max(0, others.findIndex((known) => known.name === name)) % COLOURS.length];
  }

  /**
   * Says "Saved" only once the server has the correction on its disk.
   * @param {api.Correction} correction
   * @param {() => void} [whenSaved]
   */
  async save(correction, whenSaved) {
    const status = Object.assign(find("span", "saved"), { textContent: "Saving…", className: "" });
    const saved = await api.correct(correction).catch((error) => showFailure("The correction was not saved.", error));
    if (!saved) {
      Object.assign(status, { textContent: "Not saved", className: "failed" });
      return this.announce("state").catch(() => {});
    }
    if ("of" in correction) {
      this.steps[correction.action].pop();
      this.steps[correction.action === "undo" ? "redo" : "undo"].push(correction.of);
    } else {
      this.steps = { undo: [...this.steps.undo, saved.number], redo: [] };
    }
    sessionStorage.setItem(location.pathname, JSON.stringify(this.steps));
    find("div", "failure").hidden = true;
    whenSaved?.();
    const value = "class" in correction ? correction.class : "score" in correction ? correction.score : "of" in correction ? correction.of : "";
    status.textContent = `Saved: ${described(correction.action, String(value), saved.cells)}`;
    await this.refresh();
  }

  /** @param {"undo" | "redo"} action */
  takeStep(action) {
    const of = this.steps[action].at(-1);
    return of && this.save({ action, of });
  }
}

/** @type {(action: string, value: string, cells: number) => string} */
export function described(action, value, cells) {
  if (action === "label") return cells ? `${counted(cells, "cell")} as ${spoken(value)}` : `the class ${spoken(value)}`;
  if (action === "restore") return `${counted(cells, "cell")} restored`;
  if (action === "threshold") return `threshold at ${rounded(Number(value))}`;
  return `${action} of correction ${value}`;
}
