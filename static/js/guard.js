// Nothing is decided before it has been on the screen, in one place, long enough to be seen.
const SETTLING_MS = 500;

export function letSettle(area) {
  for (const button of area.querySelectorAll("[data-decides]")) {
    button.setAttribute("aria-disabled", "true");
    setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING_MS);
  }
}

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (button?.hasAttribute("aria-disabled")) event.preventDefault();
  // A double click would otherwise be told that its first half had already decided.
  else if (button?.hasAttribute("data-decides")) letSettle(event.target);
});

addEventListener("pageshow", () => letSettle(document));
letSettle(document);
