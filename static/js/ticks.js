// The queue keeps its selection and the row in hand through a search, a decision and a reload.
import { forget, recall, store } from "./storage.js";

const MOST_KEPT = 200;
const bulk = document.getElementById("bulk");
const boxes = () => [...document.querySelectorAll("[form=bulk][name=picked]")];

function count() {
  bulk.querySelector("[data-picked-count]").textContent = boxes().filter((box) => box.checked).length;
}

// Each with its value as it was ticked, so that a note which arrives later is still asked about.
function save() {
  const ticks = new Map(recall("ticks"));
  for (const box of boxes()) {
    if (box.checked) ticks.set(box.id, box.value);
    else ticks.delete(box.id);
  }
  store("ticks", [...ticks].slice(-MOST_KEPT));
  count();
}

export function restoreTicks() {
  if (!bulk) return;
  const ticks = new Map(recall("ticks"));
  for (const box of boxes()) {
    box.checked = ticks.has(box.id);
    box.value = ticks.get(box.id) ?? box.value;
  }
  count();
}

function pickAll() {
  const unticked = boxes().filter((box) => !box.checked);
  for (const box of boxes()) box.checked = unticked.length > 0;
  // These rows may not have been read, so they vouch for no note or claim.
  for (const box of unticked) box.value = box.value.split(":").slice(0, 2).join(":");
  save();
}

// The row in hand, then those below it, then those above. The first that is left takes the focus.
function keepPlace(form) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = form.closest("[data-row]") ?? document.activeElement.closest("[data-row]");
  const index = rows.indexOf(row ?? rows.findLast((each) => each.querySelector(":checked")));
  if (index >= 0) store("place", [...rows.slice(index), ...rows.slice(0, index).reverse()].map(({ id }) => id));
}

if (bulk) {
  document.addEventListener("change", ({ target }) => target.form === bulk && save());
  document.addEventListener("click", ({ target }) => target.closest("[data-pick-all]") && pickAll());
  document.addEventListener("submit", ({ target, submitter }) => submitter?.name === "verdict" && keepPlace(target));
  restoreTicks();
  const row = recall("place")?.map((id) => document.getElementById(id)).find(Boolean);
  row?.querySelector("[data-open]").focus();
  forget("place");
}
