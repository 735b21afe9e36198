// Everything here is a convenience: each page works without it.
import "./keyboard.js";
import "./live.js";
import "./redraw.js";

const toast = document.getElementById("toast");

function showTimesLocally() {
  for (const time of document.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const isToday = moment.toDateString() === new Date().toDateString();
    const parts = isToday && time.closest("[data-clock]")
      ? { timeStyle: "medium" }
      : { day: "numeric", month: "short", hour: "numeric", minute: "2-digit" };
    if (moment.getFullYear() !== new Date().getFullYear()) parts.year = "numeric";
    time.textContent = moment.toLocaleString(undefined, parts);
    time.title = moment.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
  }
}

function showErrorsBesideFields() {
  for (const text of document.querySelectorAll("[data-edits] .error-text")) {
    const name = text.id.replace("error:", "");
    const error = document.querySelector(`[data-error-for="${CSS.escape(name)}"]`);
    text.textContent = error?.dataset.message ?? "";
    document.getElementById(name)?.setAttribute("aria-invalid", Boolean(error));
  }
}

// Deciding leaves the page, and a note that was not added yet must not be lost with it.
const noteKey = `note:${location.pathname}`;
addEventListener("pagehide", () => {
  const unsent = document.querySelector("#team #note")?.value;
  if (unsent) sessionStorage.setItem(noteKey, unsent);
  else sessionStorage.removeItem(noteKey);
});
const note = document.getElementById("note");
if (note) note.value ||= sessionStorage.getItem(noteKey) ?? "";

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme === "dark"
    || (root.dataset.theme === "auto" && matchMedia("(prefers-color-scheme: dark)").matches);
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-theme-switch]")) switchTheme();
  if (target.closest("[data-help]")) document.getElementById("help").showModal();
  for (const open of document.querySelectorAll(".menu[open], .popup[open]")) {
    if (!open.contains(target)) open.open = false;
  }
});

document.addEventListener("htmx:afterSwap", () => {
  showTimesLocally();
  showErrorsBesideFields();
});
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { status, responseText } = detail.xhr;
  const isPlain = detail.xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  toast.textContent = status >= 500 ? "The server could not answer." : isPlain ? responseText : "";
  if (isPlain) detail.shouldSwap = false;
});
document.addEventListener("htmx:sendError", () => {
  toast.textContent = "The server cannot be reached, so this page may be out of date.";
});

showTimesLocally();
document.querySelector("[aria-invalid=true], [data-focus]")?.focus();
