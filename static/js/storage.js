// What this tab remembers for whoever is logged in. It goes when someone else logs in.
const user = document.body.dataset.user;
const PREFIX = "hitl ";
const own = `${PREFIX}${user} `;

if (user) {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(PREFIX) && !key.startsWith(own)) sessionStorage.removeItem(key);
  }
}

export const recall = (key) => JSON.parse(sessionStorage.getItem(own + key));
export const forget = (key) => sessionStorage.removeItem(own + key);

export function recallAll(start) {
  const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(own + start));
  return keys.map((key) => key.slice(own.length)).map((key) => [key, recall(key)]);
}

export function store(key, value) {
  try {
    sessionStorage.setItem(own + key, JSON.stringify(value));
  } catch {
    forget(key);  // an older text would pass for the latest
    document.getElementById("toast").textContent = "This is too long for the browser to keep, so do not leave the page.";
  }
}
