// Read what a person has typed in a form, and put it back.
const CONTROL = "textarea:not([readonly]), select, input:not([type=hidden])";
const isTick = (control) => control.type === "checkbox" || control.type === "radio";

function controlsOf(form) {
  return [...form.querySelectorAll(CONTROL)].filter((control) => control.name);
}

function isChanged(control) {
  if (isTick(control)) return control.checked !== control.defaultChecked;
  if (control.type !== "select-one") return control.value !== control.defaultValue;
  return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
}

// The server marks as data-typed what it has drawn again as it was sent.
export function typedControls(form) {
  return controlsOf(form).filter((control) => isChanged(control) || control.hasAttribute("data-typed"));
}

// By name. A box that is not ticked is null.
export function valuesOf(form, controls = controlsOf(form)) {
  const sent = new FormData(form);
  return Object.fromEntries(controls.map(({ name }) => [name, sent.get(name)?.replaceAll("\r\n", "\n") ?? null]));
}

// With the hidden fields that say what each was typed over, by which the server finds a stale edit.
export function withOrigins(form, values) {
  const names = Object.keys(values).map((name) => `${name.replace(/^(remove|include):/, "")}.`);
  const origins = [...form.querySelectorAll("[name^='was:'], [name^='json:']")]
    .filter(({ name }) => names.some((typed) => typed.startsWith(`${name.replace(/^\w+:/, "")}.`)));
  return { ...Object.fromEntries(origins.map(({ name, value }) => [name, value])), ...values };
}

// Returns the values that the form has no control for.
export function fill(form, values) {
  const left = {};
  for (const [name, value] of Object.entries(values)) {
    const controls = form.querySelectorAll(`[name="${CSS.escape(name)}"]`);
    if (!controls.length && value !== null) left[name] = value;
    for (const control of controls) {
      if (isTick(control)) control.checked = control.value === value;
      else if (!control.options || [...control.options].some((option) => option.value === value)) control.value = value;
    }
  }
  return left;
}
