// One sample's count, before and after review.

import { counted, find, grouped, make, offer, rounded, spoken, swatch } from "./dom.js";

/** @param {import("./session.js").Session} session */
export function startDifferential(session) {
  const [choice, { samples, kind, is_dataset }] = [find("select", "sample"), session.overview];
  offer(choice, samples.map((name, index) => [String(index), name]));
  choice.hidden = samples.length < 2;
  choice.onchange = () => {
    const sample = Number(choice.value);
    session.inTurn(() => {
      session.sample = sample;
      return Promise.all([session.refresh(), session.show({ ...session.filter, sample })]);
    });
  };

  session.on(["state"], () => {
    const { before, after, classes, uncounted, review } = session.state;
    const rows = classes.flatMap(({ name }) => {
      const [earlier, later] = [before, after].map(({ differential }) => differential.find((line) => line.class === name));
      if (!earlier && !later) return [];
      const [was, is] = [earlier?.count ?? 0, later?.count ?? 0];
      const share = later?.percent === undefined ? ["", ""] : [later.percent.toFixed(1), `${later.low?.toFixed(1)}–${later.high?.toFixed(1)}`];
      return make(
        "tr",
        {},
        make("th", { scope: "row" }, swatch(session.colour(name)), spoken(name)),
        make("td", { title: earlier?.percent === undefined ? "" : `${earlier.percent.toFixed(1)}%` }, grouped(was)),
        make("td", { className: was === is ? "" : "changed" }, grouped(is)),
        make("td", {}, share[0]),
        make("td", {}, make("small", {}, share[1])),
      );
    });
    const headings = ["Class", is_dataset ? "Given" : "Before", "After", "%", "95%"].map((text) => make("th", { scope: "col" }, text));
    find("table", "differential").replaceChildren(
      make("caption", {}, `${samples[session.sample] ?? ""}: ${counted(after.white_cells, kind === "phase" ? "whole object" : "white cell")}`),
      make("thead", {}, make("tr", {}, ...headings)),
      make("tbody", {}, ...rows),
    );
    const per100 = after.erythroblasts_per_100_white_cells;
    find("p", "differential-note").textContent = [
      per100 ? `${rounded(per100)} erythroblasts per 100 white cells.` : "",
      uncounted ? `${grouped(uncounted)} cut by the edge or stuck, and not counted.` : "",
      review.authors.length ? `Reviewed by ${review.authors.join(", ")}.` : "Not yet reviewed.",
      "The intervals cover counting error only. For research use.",
    ].join(" ");
  });
}
