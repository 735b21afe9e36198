// Nothing is decided before it has been on the screen, in one place, long enough to be seen.
const SETTLING_MS = 500;
const timers = new WeakMap();
// A button that has only moved can mislead the pointer, but not a key.
const unseen = new WeakSet();

function hold(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => {
    button.removeAttribute("aria-disabled");
    unseen.delete(button);
  }, SETTLING_MS));
}

export function letSettle(area) {
  for (const button of area.querySelectorAll("[data-decides], [data-settles]")) {
    unseen.add(button);
    hold(button);
  }
}

function places() {
  const buttons = [...document.querySelectorAll("#decision [data-decides]")];
  return new Map(buttons.map((button) => [button, JSON.stringify(button.getBoundingClientRect())]));
}

let before;
document.addEventListener("htmx:beforeSwap", () => { before = places(); });
document.addEventListener("htmx:afterSettle", () => {
  for (const [button, place] of places()) {
    if (!before.has(button)) unseen.add(button);
    if (before.get(button) !== place) hold(button);
  }
});

document.addEventListener("click", (event) => {
  const isPointer = event.detail > 0;
  if (isPointer && event.target.closest("button[aria-disabled]")) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (unseen.has(button)) event.preventDefault();
});
// A double click would otherwise be told that its first half had already decided.
addEventListener("submit", (event) => {
  if (!event.defaultPrevented && event.submitter?.hasAttribute("data-decides")) letSettle(event.target);
});

addEventListener("pageshow", () => letSettle(document));
letSettle(document);
