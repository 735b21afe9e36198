// A form that is drawn again keeps the cursor in a field, where typing is no shortcut.
import { FIELD } from "./keyboard.js";

let focused, opened;

document.addEventListener("htmx:beforeSwap", () => {
  focused = document.activeElement.closest("#work") && document.activeElement;
  opened = [...document.querySelectorAll("#work details[id][open]")].map((details) => details.id);
});

document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target.id !== "work") return;
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (!focused || target.contains(document.activeElement)) return;
  const fields = [target.querySelector("[autofocus]"), document.getElementById(focused.id), ...target.querySelectorAll(FIELD)];
  fields.find((field) => field?.checkVisibility())?.focus();
});
