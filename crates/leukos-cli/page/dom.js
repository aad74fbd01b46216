// Building the page. Text only ever goes in as text nodes, so no name can become markup.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[K], "style">>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} id
 * @returns {HTMLElementTagNameMap[K]}
 */
export function find(tag, id) {
  return /** @type {HTMLElementTagNameMap[K]} */ (document.querySelector(`${tag}#${id}`));
}

/**
 * Replaces a list's choices, and keeps the one that is made.
 * @param {HTMLSelectElement} select
 * @param {[value: string, text: string][]} choices
 */
export function offer(select, choices, value = select.value) {
  select.replaceChildren(...choices.map(([value, text]) => make("option", { value }, text)));
  select.selectedIndex = Math.max(0, choices.findIndex((choice) => choice[0] === value));
}

/**
 * Clears a canvas at the screen's resolution, to be drawn on in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function cleared(canvas) {
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * Returns what asks for `draw` to run once before the next frame.
 * @param {() => void} draw
 */
export function eachFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/** @param {string} colour */
export function swatch(colour) {
  const mark = make("span", { className: "swatch" });
  mark.style.background = colour;
  return mark;
}

/** @param {number} count */
export const grouped = (count) => count.toLocaleString("en");
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @param {string} name */
export const spoken = (name) => name.replaceAll("_", " ");
/** @param {number} value */
export const rounded = (value) => String(Number(value.toPrecision(3)));
