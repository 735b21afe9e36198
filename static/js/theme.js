// Runs before the page is drawn. Django admin keeps its theme under the same key.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";
document.documentElement.classList.add("scripted");
