// Everything here is a convenience: each page works without it.
import "./guard.js";
import "./connection.js";
import "./drafts.js";
import "./keyboard.js";
import "./live.js";
import "./noticing.js";
import "./redraw.js";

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

showTimesLocally();
document.querySelector("[aria-invalid=true], [data-focus]")?.focus();
