// Asks the browser for a passkey, or to make one, and sends its answer with the form.

const form = document.querySelector("[data-passkey]");
const options = JSON.parse(document.getElementById("passkey-options").textContent);

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const credential = options.creation_options
      ? await window.webauthnJSON.create(options.creation_options)
      : await window.webauthnJSON.get(options.request_options);
    form.credential.value = JSON.stringify(credential);
    form.submit();
  } catch (error) {
    const needsAName = error.name === "SecurityError" || !window.isSecureContext;
    form.querySelector("[data-passkey-error]").textContent = needsAName
      ? "Passkeys work only under an https host name, or localhost."
      : error.name === "InvalidStateError"
        ? "This device already has a passkey for your account."
        : "The browser gave no passkey: it was cancelled, took too long, or this device has none.";
  }
});
