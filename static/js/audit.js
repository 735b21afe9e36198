// Times are shown in the browser's zone, so the server must filter by that zone's days.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `hitl_zone=${encodeURIComponent(zone)}; path=/; samesite=lax`;

const filteredIn = document.querySelector("[data-zone]")?.dataset.zone;
if (filteredIn && filteredIn !== zone) {
  htmx.ajax("GET", location.href, { source: "#live", target: "#live" });
}
