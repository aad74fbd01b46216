// Loads the run, and starts each panel.

import * as api from "./api.js";
import { startControls } from "./controls.js";
import { startDetails } from "./details.js";
import { startDifferential } from "./differential.js";
import { find } from "./dom.js";
import { Gallery } from "./gallery.js";
import { startHistogram } from "./histogram.js";
import { MapPanel } from "./map.js";
import { Session, showFailure } from "./session.js";

find("button", "dismiss").onclick = () => (find("div", "failure").hidden = true);
try {
  const [overview, state] = await Promise.all([api.overview(), api.state(0)]);
  const session = new Session(overview, state);
  document.title = `${overview.name} · Leukos review`;
  find("h1", "name").textContent = overview.name;
  find("span", "simulated").hidden = !overview.simulated;
  find("p", "note").textContent = overview.note;
  find("section", "map-panel").hidden = !overview.map;
  find("section", "histogram-panel").hidden = !overview.histogram;
  if (overview.map) new MapPanel(session, overview.map);
  if (overview.histogram) startHistogram(session, overview.histogram);
  startControls(session, new Gallery(session));
  startDifferential(session);
  startDetails(session);
  find("div", "gallery").focus();
  session.inTurn(() => session.announce("state", "filter", "selection", "cell"));
} catch (error) {
  showFailure("Could not open the run.", error);
}
