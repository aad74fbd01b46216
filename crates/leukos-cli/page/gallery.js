// The cells that meet the filter. Only those in sight are fetched and drawn, however many there are.

import * as api from "./api.js";
import { eachFrame, find, make, rounded, spoken, swatch } from "./dom.js";
import { showFailure } from "./session.js";

const PAGE = 240;
const CAPTION_PX = 20;
/** Browsers cap an element's height, so a longer list scrolls in larger strides. */
const TALLEST_PX = 12e6;

export class Gallery {
  view = find("div", "gallery");
  sheet = find("div", "tiles");
  /** The positions, among the cells shown, of the keyboard's cursor and of where a run of cells began. */
  cursor = -1;
  anchor = 0;
  /** The query that asks for the overlays. */
  overlays = "";
  /** @type {Map<number, api.Tile[]>} */
  #pages = new Map();
  /** @type {Map<number, Promise<void>>} */
  #loading = new Map();
  /** @type {Map<number, HTMLElement>} */
  #elements = new Map();

  /** @param {import("./session.js").Session} session */
  constructor(session) {
    this.session = session;
    const redraw = eachFrame(() => this.draw());
    this.view.onscroll = redraw;
    new ResizeObserver(redraw).observe(this.view);
    let shown = session.filter;
    session.on(["state", "filter"], () => {
      if (shown !== session.filter) [shown, this.cursor, this.anchor, this.view.scrollTop] = [session.filter, -1, 0, 0];
      return this.#reload();
    });
    session.on(["selection"], () => this.draw());
    this.sheet.onclick = (event) => {
      const position = /** @type {HTMLElement} */ (event.target).closest(".tile")?.getAttribute("aria-posinset");
      if (position) session.inTurn(() => this.moveTo(Number(position) - 1, event.shiftKey ? "extend" : event.ctrlKey || event.metaKey ? "toggle" : "only"));
    };
  }

  get layout() {
    const [across, height] = [this.sheet.clientWidth, this.view.clientHeight];
    const columns = Math.max(1, Math.floor(across / (this.session.overview.kind === "phase" ? 92 : 116)));
    const width = Math.floor(across / columns);
    const rowHeight = width - 4 + CAPTION_PX + 2;
    const whole = Math.ceil(this.session.total / columns) * rowHeight;
    const stride = whole > TALLEST_PX ? (whole - height) / (TALLEST_PX - height) : 1;
    return { columns, width, rowHeight, whole, height, stride, top: this.view.scrollTop * stride };
  }

  /** The old cells stay in sight until the new ones have come. */
  async #reload() {
    const { columns, rowHeight, top } = this.layout;
    const [pages, page] = [new Map(), Math.floor((Math.floor(top / rowHeight) * columns) / PAGE)];
    const { total, cells } = await api.tiles(this.session.filter, page * PAGE, (page + 2) * PAGE);
    [this.#pages, this.#loading, this.session.total] = [pages.set(page, cells.slice(0, PAGE)).set(page + 1, cells.slice(PAGE)), new Map(), total];
    this.cursor = Math.min(this.cursor, total - 1);
    await this.session.announce("selection");
  }

  /** @param {number} page */
  #load(page) {
    const [pages, loading] = [this.#pages, this.#loading];
    if (!pages.has(page) && !loading.has(page)) {
      const asked = api.tiles(this.session.filter, page * PAGE, (page + 1) * PAGE);
      loading.set(page, asked.then(({ cells }) => void pages.set(page, cells)).then(() => this.draw(), (error) => showFailure("Could not load the cells.", error)));
    }
    return loading.get(page);
  }

  /** @param {number} position */
  at = (position) => this.#pages.get(Math.floor(position / PAGE))?.[position % PAGE];

  draw() {
    const { columns, width, rowHeight, whole, height, top } = this.layout;
    const shift = this.view.scrollTop - top;
    this.sheet.style.height = `${Math.min(whole, TALLEST_PX)}px`;
    const first = Math.max(0, Math.floor(top / rowHeight) - 1) * columns;
    const end = Math.min(this.session.total, (Math.ceil((top + height) / rowHeight) + 1) * columns);
    const unused = new Map(this.#elements);
    for (let position = first; position < end; position++) {
      const tile = this.at(position);
      if (!tile) {
        // While the bar is dragged, pages that fly past are not asked for.
        if ([...this.#loading.keys()].every((page) => this.#pages.has(page))) this.#load(Math.floor(position / PAGE));
        continue;
      }
      const element = this.#element(tile);
      unused.delete(tile.id);
      const [x, y] = [(position % columns) * width, Math.floor(position / columns) * rowHeight + shift];
      element.style.cssText = `width: ${width - 2}px; height: ${rowHeight - 2}px; transform: translate(${x}px, ${y}px)`;
      Object.assign(element, { ariaPosInSet: position + 1, ariaSetSize: this.session.total, ariaSelected: this.session.isSelected(tile.id) });
      element.classList.toggle("cursor", position === this.cursor);
      if (position === this.cursor) this.view.setAttribute("aria-activedescendant", element.id);
    }
    for (const [id, element] of unused) {
      element.querySelector("img")?.removeAttribute("src");
      element.remove();
      this.#elements.delete(id);
    }
  }

  /** @param {api.Tile} tile */
  #element(tile) {
    const element = this.#elements.get(tile.id) ?? this.sheet.appendChild(make("div", { id: `cell-${tile.id}`, className: "tile", role: "option" }));
    this.#elements.set(tile.id, element);
    const [mark, src] = [this.#mark(tile), `thumbnail/${tile.id}${this.overlays}`];
    const content = JSON.stringify([tile.class, mark, src]);
    if (element.dataset.content !== content) {
      const picture = element.querySelector("img") ?? make("img", { alt: "", draggable: false });
      if (picture.getAttribute("src") !== src) picture.src = src;
      const caption = make("div", { className: "caption" }, swatch(this.session.colour(tile.class)), spoken(tile.class));
      element.replaceChildren(picture, caption, make("span", { className: "mark", hidden: !mark }, mark));
      [element.dataset.content, element.title] = [content, `Cell ${tile.id}: ${spoken(tile.class)}`];
    }
    return element;
  }

  /** @param {api.Tile} tile */
  #mark(tile) {
    if (this.session.filter.show === "duplicates") return `group ${tile.original}`;
    if (tile.corrected) return "✓ reviewed";
    if (this.session.overview.kind === "phase") return tile.score === null ? "" : rounded(tile.score);
    return tile.likeliest === tile.class ? "" : `${spoken(tile.likeliest)}?`;
  }

  /**
   * @param {number} wanted
   * @param {"only" | "extend" | "toggle" | "keep"} selecting
   */
  async moveTo(wanted, selecting) {
    const { session } = this;
    const position = Math.max(0, Math.min(wanted, session.total - 1));
    await this.#load(Math.floor(position / PAGE));
    const tile = this.at(position);
    if (!tile) return;
    const { columns, rowHeight, height, stride, top } = this.layout;
    const y = Math.floor(position / columns) * rowHeight;
    this.view.scrollTop = Math.min(y, Math.max(top, y + rowHeight - height)) / stride;
    this.cursor = position;
    if (selecting === "extend") {
      await session.select(await api.ids(session.filter, Math.min(this.anchor, position), Math.max(this.anchor, position) + 1));
    } else {
      const ids = new Set(selecting === "only" ? [] : session.selection.ids);
      if (selecting !== "keep" && !ids.delete(tile.id)) ids.add(tile.id);
      this.anchor = position;
      await session.select(ids, selecting !== "only" && session.selection.all);
    }
    session.inspect(tile.id);
  }

  /**
   * Applies a correction to the selection. After one cell, the next is selected.
   * @param {{ action: "label", class: string } | { action: "restore" }} correction
   */
  async correct(correction) {
    const { session } = this;
    const only = session.selected === 1 ? this.at(this.cursor)?.id : undefined;
    const advances = only !== undefined && session.isSelected(only);
    let saved = false;
    await session.save({ ...correction, cells: session.selectedCells }, () => {
      [saved, session.selection] = [true, { all: false, ids: new Set() }];
    });
    if (saved && advances) await this.moveTo(this.cursor + Number(this.at(this.cursor)?.id === only), "only");
  }
}
