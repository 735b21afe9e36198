// A list that refreshes keeps what a person has opened, selected, focused or is typing.
import { restoreIn } from "./drafts.js";
import { letSettle } from "./guard.js";
import { restoreTicks } from "./ticks.js";

const live = document.getElementById("live");
const all = (selector) => [...live.querySelectorAll(selector)];
const placeOf = (row) => `${row.getBoundingClientRect().top} ${row.dataset.noticed}`;
let before;

function isInUse() {
  const isTyping = all("textarea, input[name=reason]").some((f) => f.value !== f.defaultValue && f.checkVisibility());
  return isTyping || live.querySelector("select:focus, textarea:focus, .popup[open]") !== null;
}

function remember() {
  return {
    open: new Map(all("details[id]").map((details) => [details.id, details.open])),
    places: new Map(all("[data-row]").map((row) => [row.id, placeOf(row)])),
    settling: all("[data-row]:has([aria-disabled])").map((row) => row.id),
  };
}

// Ids name a review and its version, so nothing carries over to a review that has changed.
function restore({ open, places, settling }) {
  for (const details of all("details[id]")) details.open = open.get(details.id) ?? details.open;
  restoreTicks();
  restoreIn(live);
  for (const row of all("[data-row]")) {
    if (places.get(row.id) !== placeOf(row) || settling.includes(row.id)) letSettle(row);
  }
}

live?.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.elt.matches("[data-poll]") && isInUse()) detail.shouldSwap = false;
  before = remember();
});
live?.addEventListener("htmx:afterSwap", () => restore(before));
