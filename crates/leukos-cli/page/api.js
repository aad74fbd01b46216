// The server's addresses, and what they answer.

/**
 * @typedef {{ rows: number, topology: string, positions: [number, number][], distances: number[],
 *   typical: (number | null)[], features: [string, string][] }} Lattice
 * @typedef {{ low: number, high: number, counts: number[] }} Histogram
 * @typedef {{ name: string, kind: "phase" | "smear", simulated: boolean, note: string, cells: number, samples: string[],
 *   labels: string[], is_dataset: boolean, mislabelled: number, duplicates: number, map: Lattice | null,
 *   histogram: Histogram | null }} Overview
 * @typedef {{ class: string, count: number, percent?: number, low?: number, high?: number }} Line
 * @typedef {{ differential: Line[], white_cells: number, erythroblasts_per_100_white_cells: number | null }} Differential
 * @typedef {{ number: number, time: string, author: string, action: string, value: string, cells: number, counts: boolean }} Entry
 * @typedef {{ version: number, review: { authors: string[], corrected_cells: number, threshold: number | null },
 *   classes: { name: string, count: number, offered: boolean, is_white: boolean }[], before: Differential, after: Differential,
 *   uncounted: number, hits: number[], node_classes: (number | null)[], history: Entry[] }} State
 * @typedef {{ class?: string, label?: string, sample?: number, file?: string, nodes?: number[], above?: number,
 *   up_to?: number, show?: string, order?: string }} Filter
 * @typedef {{ id: number, class: string, corrected: boolean, likeliest: string, score: number | null, original: number | null }} Tile
 * @typedef {{ id: number, source: string, frame: number, image: number[], bounds: number[], class: string, before: string,
 *   corrected: { author: string, time: string } | null,
 *   values: { column: string, title: string, unit: string, text: string, measured: boolean }[] }} Details
 * @typedef {number[] | { filter: Filter, except: number[] }} Cells
 * @typedef {{ action: "label", class: string, cells: Cells } | { action: "restore", cells: Cells }
 *   | { action: "threshold", score: number } | { action: "undo" | "redo", of: number }} Correction
 */

/**
 * @param {string} address
 * @param {unknown} [body]
 */
export async function request(address, body) {
  const posted = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, body === undefined ? {} : posted).catch(() => {
    throw new Error("The server does not answer. Start `leukos review` again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {(name: string, body?: unknown) => Promise<any>} */
const ask = async (name, body) => (await request(`api/${name}`, body)).json();

/** @type {() => Promise<Overview>} */
export const overview = () => ask("overview");
/** @type {() => Promise<number>} */
export const version = () => ask("version");
/** @type {(sample: number) => Promise<State>} */
export const state = (sample) => ask(`state/${sample}`);
/** @type {(column: string) => Promise<(number | null)[]>} */
export const means = (column) => ask("means", column);
/** @type {(id: number) => Promise<Details>} */
export const details = (id) => ask(`cell/${id}`);
/** @type {(filter: Filter, from: number, to: number) => Promise<{ total: number, cells: Tile[] }>} */
export const tiles = (filter, from, to) => ask("tiles", { filter, from, to });
/** @type {(filter: Filter, from: number, to: number) => Promise<number[]>} */
export const ids = (filter, from, to) => ask("ids", { filter, from, to });
/** @type {(correction: Correction) => Promise<{ number: number, cells: number }>} */
export const correct = (correction) => ask("correct", correction);
