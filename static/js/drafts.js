// What is typed in a form marked data-draft is kept in this tab until the server has taken it.
import { forget, recall, recallAll, store } from "./storage.js";
import { fill, typedControls, valuesOf, withOrigins } from "./typed.js";

const forms = () => [...document.querySelectorAll("form[data-draft]")];
const keyOf = (form) => `draft ${form.dataset.draft}`;
const redrawButton = (form) => form.querySelector("[data-redraw]");
const typedSecrets = (form) => typedControls(form).filter((control) => control.hasAttribute("data-secret"));
// Typed values that have no control until the server has drawn their form again.
const unplaced = new WeakMap();
let sending = null;

// In JSON, which may be half typed, any string but a key could be the secret.
function secretsIn(control) {
  const strings = [...control.value.matchAll(/"((?:[^"\\]|\\.)*)"(\s*:)?/g)].filter(([, , colon]) => !colon);
  return [control.value, ...strings.map(([, text]) => text.replace(/\\(["\\/])/g, "$1"))];
}

function save(form) {
  const secrets = typedSecrets(form).flatMap(secretsIn).filter((text) => text.length > 3);
  const isSafe = (control) => !control.matches("[data-secret], [data-no-draft]") && !secrets.some((text) => control.value.includes(text));
  const typed = withOrigins(form, valuesOf(form, typedControls(form).filter(isSafe)));
  const values = { ...unplaced.get(form), ...typed }, key = keyOf(form);
  if (!Object.keys(values).length) forget(key);
  else store(key, { id: recall(key)?.id ?? Math.random().toString(36).slice(2), values });
}

// The server adds the controls that are missing, and sets aside what has changed meanwhile.
export function redrawWith(form, values) {
  unplaced.set(form, values);
  redrawButton(form)?.click();
}

function say(text, draftKey) {
  const notice = document.getElementById("draft-notice").content.firstElementChild.cloneNode(true);
  notice.querySelector("span").textContent = text;
  if (!draftKey) notice.querySelector("button").remove();
  notice.querySelector("button")?.addEventListener("click", () => {
    for (const form of forms()) if (keyOf(form) === draftKey) form.removeAttribute("data-draft");
    forget(draftKey);
    location.replace(location.pathname + location.search);
  });
  document.getElementById("main").prepend(notice);
  return notice;
}

function restore(form) {
  const values = recall(keyOf(form))?.values;
  // A form that the server drew from a submission already holds the latest text.
  if (!values || form.querySelector("[data-typed]")) return false;
  const left = fill(form, values);
  for (const control of typedControls(form)) control.closest("details:not(.popup)")?.setAttribute("open", "");
  if (Object.keys(values).some((name) => name.startsWith("was:"))) redrawWith(form, left);
  return true;
}

export function restoreIn(area) {
  return [...area.querySelectorAll("form[data-draft]")].filter(restore);
}

// The review has closed, or is no longer this person's to decide, so there is no form to fill.
function showWithoutForm(place) {
  const key = keyOf(place), entries = Object.entries(recall(key)?.values ?? {});
  const typed = entries.filter(([name, text]) => text && !/^\w+:/.test(name));
  if (!typed.length) return;
  const notice = say("What you had typed here was not applied.", key);
  for (const [name, text] of typed) {
    const field = document.getElementById("draft-text").content.firstElementChild.cloneNode(true);
    field.firstElementChild.textContent = name.replace(/^args\./, "").replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
    field.lastElementChild.value = text;
    notice.append(field);
  }
}

function start() {
  const taken = document.cookie.match(/(?:^|; )hitl_taken=(\w+)/)?.[1];
  for (const [key, draft] of recallAll("draft ")) if (draft.id === taken) forget(key);
  const left = recall("left undecided"), here = document.querySelector("#decision, [data-draft]:not(form)");
  forget("left undecided");
  if (left && recall(left) && !(here && keyOf(here) === left)) {
    say("Nothing was decided on the review that you left. What you typed there is kept.");
  }
  for (const form of restoreIn(document)) {
    if (form.id === "decision") say("What you typed is back in the form. It has not been applied.", keyOf(form));
    else if (form.id === "work") say("What you typed is back in the form. It has not been sent.", keyOf(form));
  }
  document.querySelectorAll("[data-draft]:not(form)").forEach(showWithoutForm);
  forms().forEach(save);
}

document.addEventListener("input", ({ target }) => {
  sending = null;
  if (target.form?.dataset.draft) save(target.form);
});
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (!detail.elt.matches("[data-redraw]")) return;
  for (const [name, value] of Object.entries(unplaced.get(detail.elt.form) ?? {})) detail.formData.set(name, value);
});
document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target.matches("#work, #team")) forms().forEach(save);
});
// The reply names the draft that it took. Any other outcome leaves it here.
document.addEventListener("formdata", ({ target, formData }) => {
  const draft = target.dataset.draft && recall(keyOf(target));
  if (draft) formData.set("draft", draft.id);
});
addEventListener("submit", (event) => {
  if (!event.defaultPrevented) sending = event.target;
});
addEventListener("beforeunload", (event) => {
  // A secret is never kept, so leaving would lose it.
  if (forms().some((form) => form !== sending && typedSecrets(form).length)) event.preventDefault();
});
addEventListener("pagehide", () => {
  const form = document.querySelector("#decision[data-draft]");
  if (form && !sending) store("left undecided", keyOf(form));
});
// By then htmx has taken up the buttons that redraw a form.
addEventListener("DOMContentLoaded", start);
