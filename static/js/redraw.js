// A form that is drawn again keeps what was typed meanwhile, and the cursor in a field.
import { redrawWith } from "./drafts.js";
import { FIELD, takeEarlyKeys } from "./keyboard.js";
import { fill, typedControls, valuesOf, withOrigins } from "./typed.js";

const REDRAWN = "#work, #team";
const formIn = (area) => (area.matches("form") ? area : area.querySelector("#decision"));
const asSent = new WeakMap();
let before;

function typedSince(form, sent) {
  const changed = Object.entries(valuesOf(form)).filter(([name, value]) => value !== sent[name]);
  return withOrigins(form, Object.fromEntries(changed));
}

document.addEventListener("htmx:beforeSend", ({ detail }) => {
  const form = detail.target.matches(REDRAWN) && formIn(detail.target);
  if (form) asSent.set(detail.xhr, { values: valuesOf(form), focused: document.activeElement });
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const sent = asSent.get(detail.xhr), focused = document.activeElement;
  const team = document.getElementById("team");
  before = {
    sent,
    late: sent ? typedSince(formIn(detail.target), sent.values) : {},
    focused: focused.closest(REDRAWN) && focused,
    selection: [focused.selectionStart, focused.selectionEnd],
    opened: [...document.querySelectorAll("main details[id][open]")].map((details) => details.id),
    chosen: team && valuesOf(team, typedControls(team).filter((control) => control.matches("select"))),
  };
});

function keepTyping(form) {
  const { late, sent } = before;
  // A note that has been added leaves only what was typed after it.
  if (late.note?.startsWith(sent.values.note) && !form.elements.note.value) {
    late.note = late.note.slice(sent.values.note.length).trimStart();
    before.selection = [late.note.length, late.note.length];
  }
  const left = fill(form, late);
  if (Object.keys(left).length) redrawWith(form, left);
  else if (Object.keys(late).length) changed(form.querySelector("[data-edits]") ?? form);
}

function keepCursor(area) {
  const { focused, sent, late, selection } = before;
  if (!focused) return;
  const same = document.getElementById(focused.id);
  const isInUse = focused.matches(FIELD) && (focused !== sent.focused || focused.name in late);
  if (isInUse && same) {
    same.focus();
    if (selection[0] !== null) same.setSelectionRange?.(...selection);
  } else if (!area.contains(document.activeElement)) {
    [area.querySelector("[autofocus]"), same, ...area.querySelectorAll(FIELD)].find((field) => field?.checkVisibility())?.focus();
  }
}

function changed(element) {
  element.dispatchEvent(new Event("input", { bubbles: true }));
}

// While capturing, so that the drafts are saved only once everything is back in place.
document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (!target.matches(`${REDRAWN}, #team-state`)) return;
  for (const id of before.opened) document.getElementById(id)?.setAttribute("open", "");
  if (before.chosen) fill(document.getElementById("team"), before.chosen);
  if (!before.sent) return;
  if (formIn(target)) keepTyping(formIn(target));
  keepCursor(target);
  const early = takeEarlyKeys(), field = document.activeElement;
  if (early && field.matches("textarea:not([readonly]), input") && field.selectionStart !== null) {
    field.setRangeText(early, field.value.length, field.value.length, "end");
    changed(field);
  }
}, true);
