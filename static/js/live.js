// A list that refreshes keeps what a person has opened, selected, focused or is typing.
import { letSettle } from "./guard.js";

const live = document.getElementById("live");
const all = (selector) => [...live.querySelectorAll(selector)];
let before;

function isInUse() {
  const isTyping = all("textarea, input[name=reason]").some((f) => f.value !== f.defaultValue && f.checkVisibility());
  return isTyping || live.querySelector("select:focus, textarea:focus, .popup[open]") !== null;
}

function countPicked() {
  const count = document.querySelector("[data-picked-count]");
  if (count) count.textContent = all("[name=picked]:checked").length;
}

function remember() {
  return {
    open: new Map(all("details[id]").map((details) => [details.id, details.open])),
    picked: all("[name=picked]:checked").map((box) => box.id),
    typed: new Map(all("input[name=reason]").map((field) => [field.id, field.value])),
    tops: new Map(all("[data-row]").map((row) => [row.id, row.getBoundingClientRect().top])),
    settling: all("[aria-disabled]").map((button) => button.closest("[data-row]").id),
  };
}

// Ids name a review and its version, so nothing carries over to a review that has changed.
function restore({ open, picked, typed, tops, settling }) {
  for (const details of all("details[id]")) details.open = open.get(details.id) ?? details.open;
  for (const box of all("[type=checkbox]")) box.checked = picked.includes(box.id);
  for (const field of all("input[name=reason]")) field.value = typed.get(field.id) ?? "";
  for (const row of all("[data-row]")) {
    const hasMoved = tops.get(row.id) !== row.getBoundingClientRect().top;
    if (hasMoved || settling.includes(row.id)) letSettle(row);
  }
  countPicked();
}

live?.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.elt.matches("[data-poll]") && isInUse()) detail.shouldSwap = false;
  before = remember();
});
live?.addEventListener("htmx:afterSwap", () => restore(before));
live?.addEventListener("change", countPicked);
live?.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-pick-all]")) return;
  const boxes = all("[type=checkbox][name=picked]");
  const pick = boxes.some((box) => !box.checked);
  for (const box of boxes) box.checked = pick;
  countPicked();
});
