// Say when the server cannot be reached, and do not leave the page for a form that cannot arrive.
const toast = document.getElementById("toast");
const UNREACHABLE = "The server cannot be reached, so this page may be out of date.";
let trouble = "", unsent = "", isChecked = false;

function report(text) {
  trouble = text;
  if (!text) unsent = "";
  if (toast.textContent !== unsent + text) toast.textContent = unsent + text;
}

function troubleIn(status, type, text) {
  const said = type?.startsWith("text/plain") ? text : "";
  return status >= 500 ? (status === 503 && said) || "The server could not answer." : said;
}

async function check() {
  try {
    const reply = await fetch(location.href, { headers: { "HX-Request": "true" } });
    return reply.status === 401 || reply.status >= 500 ? troubleIn(reply.status, reply.headers.get("Content-Type"), await reply.text()) : "";
  } catch {
    return UNREACHABLE;
  }
}

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { xhr } = detail;
  report(troubleIn(xhr.status, xhr.getResponseHeader("Content-Type"), xhr.responseText));
  if (trouble) detail.shouldSwap = false;
});
document.addEventListener("htmx:sendError", () => report(UNREACHABLE));

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const isInDoubt = trouble || !navigator.onLine;
  if (event.defaultPrevented || form.method !== "post" || isChecked || !isInDoubt) return;
  if (!submitter?.hasAttribute("data-decides") && !form.dataset.draft) return;
  event.preventDefault();
  const found = await check();
  unsent = submitter?.hasAttribute("data-decides") ? "Nothing was decided. " : "Nothing was sent. ";
  report(found);
  if (found || !form.isConnected) return;
  isChecked = true;
  form.requestSubmit(submitter);
  isChecked = false;
});

// Back and reload then open the page, and do not send its form again.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);
