// The map: colouring, zooming, and picking nodes by click, lasso or keys.

import * as api from "./api.js";
import { cleared, eachFrame, find, grouped, make, offer, rounded, spoken, swatch } from "./dom.js";

/** @typedef {[number, number]} Point */

/** Both fall or rise steadily in lightness, so they read without colour. */
const GREYS = [[236, 240, 244], [70, 80, 92]];
const BLUE_TO_YELLOW = [[38, 28, 92], [44, 104, 142], [52, 168, 130], [246, 228, 70]];
const EMPTY = "#e7ebef";
/** Nodes this many pixels apart show their cells. */
const PICTURE_PX = 30;
const LARGEST_STEP_PX = 130;
const CLICK_PX = 5;

/** @type {(ramp: number[][], share: number) => string} */
function along(ramp, share) {
  const place = (Math.round(48 * share) / 48) * (ramp.length - 1);
  const first = Math.min(Math.floor(place), ramp.length - 2);
  return `rgb(${ramp[first].map((from, channel) => Math.round(from + (ramp[first + 1][channel] - from) * (place - first)))})`;
}

export class MapPanel {
  canvas = find("canvas", "map");
  choice = find("select", "colour");
  zoom = 1;
  /** The lattice's point at the canvas's middle. @type {Point} */
  centre;
  /** The lasso, in the canvas's pixels. @type {Point[]} */
  lasso = [];
  /** The keyboard's node. */
  cursor = 0;
  /** @type {string[]} */
  colours = [];
  /** @type {Map<number, HTMLImageElement>} */
  pictures = new Map();
  redraw = eachFrame(() => this.draw());

  /**
   * @param {import("./session.js").Session} session
   * @param {api.Lattice} lattice
   */
  constructor(session, lattice) {
    this.session = session;
    this.lattice = lattice;
    this.extent = [0, 1].map((axis) => lattice.positions.reduce((most, position) => Math.max(most, position[axis]), 0));
    this.centre = [this.extent[0] / 2 - 0.2, this.extent[1] / 2];
    const features = lattice.features.map(([column, title]) => /** @type {[string, string]} */ ([`.${column}`, spoken(title)]));
    offer(this.choice, [["class", "Class"], ["distance", "Distance map"], ["hits", "Hits"], ...features], session.overview.kind === "phase" ? "distance" : "class");
    this.choice.onchange = () => session.inTurn(() => this.colour());
    session.on(["state"], () => this.colour());
    session.on(["filter"], this.redraw);
    new ResizeObserver(this.redraw).observe(this.canvas);
    find("button", "zoom-in").onclick = () => this.zoomBy(1.6);
    find("button", "zoom-out").onclick = () => this.zoomBy(1 / 1.6);
    this.listen();
  }

  /** Pixels between neighbours. */
  get step() {
    return this.zoom * Math.min(this.canvas.clientWidth / (this.extent[0] + 2.2), this.canvas.clientHeight / (this.extent[1] + 1.8));
  }

  /** Each node's centre on the canvas. @returns {Point[]} */
  places() {
    const [step, x, y] = [this.step, this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
    return this.lattice.positions.map(([across, down]) => [x + (across - this.centre[0]) * step, y + (down - this.centre[1]) * step]);
  }

  async colour() {
    const { hits, node_classes, classes } = this.session.state;
    const [kind, legend, nodes] = [this.choice.value, find("div", "legend"), this.lattice.positions];
    if (kind === "class") {
      const names = nodes.map((_, node) => classes[node_classes[node] ?? -1]?.name);
      const present = new Map(classes.filter(({ name }) => names.includes(name)).map(({ name }) => [name, this.session.colour(name)]));
      this.colours = names.map((name) => present.get(name) ?? EMPTY);
      legend.replaceChildren(...[...present].map(([name, colour]) => make("span", {}, swatch(colour), spoken(name))));
    } else {
      const values = kind === "distance" ? this.lattice.distances : kind === "hits" ? nodes.map((_, node) => hits[node] || null) : await api.means(kind.slice(1));
      // One wild node would leave all others a single colour.
      const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
      const [low = 0, high = 0] = [0.01, 0.99].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
      const [ramp, bar] = [kind === "distance" ? GREYS : BLUE_TO_YELLOW, make("span", { className: "ramp" })];
      this.colours = values.map((value) => (value === null ? EMPTY : along(ramp, Math.min(1, Math.max(0, (value - low) / (high - low || 1))))));
      bar.style.background = `linear-gradient(90deg, ${ramp.map((stop) => `rgb(${stop})`)})`;
      const ends = kind === "distance" ? ["dense", "sparse"] : [low, high].map(kind === "hits" ? grouped : rounded);
      legend.replaceChildren(ends[0], bar, ends[1]);
    }
    this.redraw();
  }

  draw() {
    const [context, step, places, { clientWidth, clientHeight }] = [cleared(this.canvas), this.step, this.places(), this.canvas];
    const [sides, radius] = this.lattice.topology === "hexagonal" ? [6, step / Math.sqrt(3)] : [4, step / Math.SQRT2];
    const corners = Array.from({ length: sides }, (_, corner) => [Math.cos, Math.sin].map((part) => radius * part((Math.PI * (2 * corner + 1)) / sides)));
    /** @type {(node: number, scale: number) => void} */
    const trace = (node, scale) => {
      context.beginPath();
      corners.forEach(([x, y]) => context.lineTo(places[node][0] + scale * x, places[node][1] + scale * y));
      context.closePath();
    };
    const picked = new Set(this.session.filter.nodes);
    places.forEach(([x, y], node) => {
      if (x < -step || y < -step || x > clientWidth + step || y > clientHeight + step) return;
      Object.assign(context, { globalAlpha: picked.size && !picked.has(node) ? 0.3 : 1, fillStyle: this.colours[node] ?? EMPTY });
      trace(node, step > 9 ? 0.95 : 1.03);
      context.fill();
      if (picked.has(node)) context.stroke();
      const picture = step >= PICTURE_PX && this.picture(node);
      if (!picture || !picture.naturalWidth) return;
      context.save();
      trace(node, 0.8);
      context.clip();
      context.drawImage(picture, x - 0.5 * step, y - 0.5 * step, step, step);
      context.restore();
    });
    Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: "#d55e00" });
    trace(this.cursor, 1);
    if (this.canvas.matches(":focus-visible")) context.stroke();
    context.setLineDash([5, 3]);
    context.stroke(this.lassoPath());
  }

  /** The node's most typical cell, which is fetched when it is first in sight. @param {number} node */
  picture(node) {
    const id = this.lattice.typical[node];
    if (id !== null && !this.pictures.has(id)) this.pictures.set(id, make("img", { src: `thumbnail/${id}`, onload: this.redraw }));
    return this.pictures.get(id ?? -1);
  }

  lassoPath() {
    const path = new Path2D();
    this.lasso.forEach((point) => path.lineTo(...point));
    path.closePath();
    return path;
  }

  /** @type {(factor: number, towards?: Point) => void} */
  zoomBy(factor, [x, y] = [0, 0]) {
    const before = this.step;
    this.zoom = Math.max(1, this.zoom * Math.min(factor, LARGEST_STEP_PX / before));
    this.panBy([x - (x * this.step) / before, y - (y * this.step) / before]);
  }

  /** @param {Point} pixels */
  panBy(pixels) {
    const slack = 1 - 1 / this.zoom;
    const [x, y] = this.extent.map((side, axis) => side / 2 + Math.max(-slack * side * 0.55, Math.min(slack * side * 0.55, this.centre[axis] - pixels[axis] / this.step - side / 2)));
    this.centre = [x, y];
    this.redraw();
  }

  /**
   * Shows the nodes' cells, all selected, so that one key labels the region.
   * @type {(nodes: number[], adding: boolean) => void}
   */
  pick(nodes, adding) {
    const { session } = this;
    session.inTurn(() => {
      const picked = new Set(adding ? session.filter.nodes : []);
      if (nodes.length !== 1 || !picked.delete(nodes[0])) nodes.forEach((node) => picked.add(node));
      return session.show({ ...session.filter, nodes: picked.size ? [...picked] : undefined }, picked.size > 0);
    });
  }

  /** The nodes within the lasso, or the one under a click. */
  caught() {
    const [start, places] = [this.lasso[0], this.places()];
    /** @param {Point} point */
    const away = ([x, y]) => Math.hypot(x - start[0], y - start[1]);
    if (this.lasso.some((point) => away(point) > CLICK_PX)) {
      const [path, context] = [this.lassoPath(), /** @type {CanvasRenderingContext2D} */ (make("canvas").getContext("2d"))];
      return places.flatMap((place, node) => (context.isPointInPath(path, ...place) ? [node] : []));
    }
    const nearest = places.reduce((best, place, node) => (away(place) < away(places[best]) ? node : best), 0);
    return away(places[nearest]) < 0.75 * this.step ? [(this.cursor = nearest)] : [];
  }

  listen() {
    const { canvas } = this;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onfocus = canvas.onblur = this.redraw;
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2]);
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.lasso = event.button === 0 ? [[event.offsetX, event.offsetY]] : [];
    };
    canvas.onpointermove = (event) => {
      if (this.lasso.length) this.lasso.push([event.offsetX, event.offsetY]);
      if (event.buttons) this.panBy(this.lasso.length ? [0, 0] : [event.movementX, event.movementY]);
    };
    canvas.onpointerup = (event) => {
      if (this.lasso.length) this.pick(this.caught(), event.shiftKey);
      this.lasso = [];
      this.redraw();
    };
    canvas.onkeydown = (event) => {
      const { rows, positions } = this.lattice;
      const way = new Map([["ArrowLeft", -rows], ["ArrowRight", rows], ["ArrowUp", -1], ["ArrowDown", 1]]).get(event.key);
      if (way && positions[this.cursor + way]) [this.cursor, this.centre] = [this.cursor + way, positions[this.cursor + way]];
      else if (event.key === " " || event.key === "Enter") this.pick([this.cursor], event.key === " ");
      else if ("+=-".includes(event.key) && !event.ctrlKey && !event.metaKey) this.zoomBy(event.key === "-" ? 1 / 1.6 : 1.6);
      else if (!way) return;
      event.preventDefault();
      this.panBy([0, 0]);
    };
  }
}
