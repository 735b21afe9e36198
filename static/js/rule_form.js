// htmx moves options over one by one, which leaves the last one chosen. It would also close a
// list that is open, so one that has not changed is left alone.
const summary = (select) =>
  JSON.stringify([select.value, [...select.options].map((option) => [option.value, option.text])]);

document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const { target, fragment } = detail;
  if (!(target instanceof HTMLSelectElement)) return;
  detail.shouldSwap = false;
  if (summary(target) !== summary(fragment)) target.innerHTML = fragment.innerHTML;
});
