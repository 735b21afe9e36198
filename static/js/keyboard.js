// A shortcut presses the element that carries it as data-key.
export const FIELD = "textarea, select, input:not([type=hidden], [type=checkbox], [type=radio])";

// Typed while a button waits for the form to be redrawn, and so meant for the field to come.
let earlyKeys = "";
// Where j and k go on from, after a search has taken the focus out of the list.
let lastRow = "";

export function takeEarlyKeys() {
  const keys = earlyKeys;
  earlyKeys = "";
  return keys;
}

function press(element) {
  if (element.matches("summary")) {
    element.parentElement.open = true;
    element.parentElement.querySelector(FIELD)?.focus();
  } else if (element.matches("div")) {
    element.querySelector(FIELD)?.focus();
  } else {
    element.click();
  }
}

// The row in hand is the one with the focus. If it leaves the list, no other takes its place.
function inList(key, rows) {
  const row = document.activeElement.closest("[data-row]");
  if (key === "j" || key === "k") {
    const index = row ? rows.indexOf(row) + (key === "j" ? 1 : -1) : Math.max(0, rows.findIndex(({ id }) => id === lastRow));
    rows[index]?.querySelector("[data-open]").focus();
    return true;
  }
  const control = row?.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const opens = { a: "", e: "#edit", r: "#reject" }[key];
  if (control) press(control);
  else if (row && opens !== undefined) location.assign(row.querySelector("[data-open]").href + opens);
  return Boolean(control);
}

function shortcut(key) {
  const rows = [...document.querySelectorAll("[data-row]")];
  if (key === "?") document.getElementById("help").showModal();
  else if (key === "/") document.querySelector("[type=search]")?.focus();
  else if (rows.length && !key.startsWith("Shift+")) return inList(key, rows);
  else {
    const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!control?.checkVisibility()) return false;
    press(control);
  }
  return true;
}

function send(field) {
  const area = field.closest("[data-sends]");
  const own = area?.querySelector("button.button:not(.without-script)");
  (own ?? field.form?.querySelector("[data-primary]"))?.click();
}

// Opening a form with the pointer puts the cursor in it, as its shortcut does.
document.addEventListener("click", (event) => {
  const summary = event.target.closest("summary.button");
  if (!summary || summary.parentElement.open) return;
  event.preventDefault();
  press(summary);
});

document.addEventListener("focusin", ({ target }) => {
  lastRow = target.closest("[data-row]")?.id ?? lastRow;
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target.matches(FIELD);
  const isCommand = event.ctrlKey || event.metaKey || event.altKey;
  if (event.repeat && !"jk".includes(key)) {
    // A held key presses nothing twice. It still types and scrolls.
    if (key === "Enter" && (isCommand || !target.matches("textarea"))) event.preventDefault();
  } else if (key === "Escape") {
    const popup = target.closest(".popup, .menu");
    if (popup) popup.open = false;
    if (isTyping) target.blur();
    popup?.querySelector("summary").focus();
  } else if (key === "Enter" && isCommand && isTyping) {
    event.preventDefault();
    send(target);
  } else if (!isTyping && !isCommand) {
    const waiting = document.querySelector("button.htmx-request");
    if (waiting?.matches(":focus") && key.length === 1) {
      earlyKeys += key;
      event.preventDefault();
    } else if (!waiting && !document.querySelector("dialog[open]")) {
      // Caps Lock alone must not turn approving one row into approving the selection.
      const name = event.shiftKey && /^[a-z]$/i.test(key) ? `Shift+${key.toUpperCase()}` : key;
      if (shortcut(name)) event.preventDefault();
    }
  }
});

const asked = ["#edit", "#reject"].includes(location.hash) && document.querySelector(`${location.hash} > summary`);
if (asked) addEventListener("load", () => setTimeout(press, 0, asked));
