// A note or a claim that arrives on an open page counts as noticed once it has been on the screen.
import { letSettle } from "./guard.js";

const watcher = new IntersectionObserver((entries) => {
  const isOnScreen = entries.some(({ target, isIntersecting }) => isIntersecting && target.isConnected);
  if (isOnScreen && !document.hidden) notice();
}, { threshold: 0.9 });

function notice() {
  const field = document.querySelector("#decision [name=noticed]");
  const { noticed } = document.getElementById("colleagues").dataset;
  if (!field || field.value === noticed) return;
  letSettle(field.form);
  field.value = noticed;
}

function watch() {
  const area = document.querySelector("#colleagues[data-noticed]");
  watcher.disconnect();
  if (area && area.scrollHeight <= area.clientHeight) watcher.observe(area);
}

document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target.matches("#colleagues, #work")) watch();
  // Claim may have just turned into Release.
  if (target.matches("#team-state")) letSettle(target);
});
document.addEventListener("visibilitychange", watch);
watch();
