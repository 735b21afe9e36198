from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.site import PASSWORD
from tests.support.waiting import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 3)

# A theme changes only colours, so the second pass needs only the rules that look at them.
_RULES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}}
_RUN_AXE = "options => axe.run(options).then(results => results.violations)"
_UNFOLD = "document.querySelectorAll('main details:not(.popup)').forEach(d => d.open = true)"
_OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


def faults_when_unfolded(page):
    """Serious violations, and being wider than a phone."""
    page.wait_for_load_state()  # a click returns before the next page is whole
    page.evaluate(_UNFOLD)
    found = serious_violations(page)
    page.set_viewport_size({"width": 360, "height": 740})
    if page.evaluate(_OVERFLOW) > 0:
        found.append((page.url, "wider than a phone"))
    page.set_viewport_size({"width": 1360, "height": 900})
    return found


def serious_violations(page, only=None):
    """What axe finds on the page as it stands, in the light theme and in the dark one."""
    found = []
    if not page.evaluate("'axe' in window"):  # half a megabyte of script, so only once a page
        page.evaluate(Axe().axe_script)
    for theme, rules in _RULES.items():
        page.emulate_media(color_scheme=theme)
        page.evaluate("document.getAnimations().forEach(animation => animation.finish())")
        # Preloading would copy the stylesheets inline, which the site forbids.
        options = {"resultTypes": ["violations"], "preload": False}
        options |= rules or ({"runOnly": only} if only else {})
        for violation in page.evaluate(_RUN_AXE, options):
            if violation["impact"] in ("serious", "critical"):
                found.append((page.url, theme, violation["id"], violation["nodes"][0]["html"]))
    return found


class Visitors:
    """Opens logged-in pages, and collects script errors and breaches of the security policy."""

    def __init__(self, chromium):
        self.chromium, self.contexts, self.problems = chromium, [], []

    def __call__(self, site, user="reviewer", password=PASSWORD, **options):
        options = {"viewport": {"width": 1360, "height": 900}} | options
        context = self.chromium.new_context(base_url=site.url, **options)
        self.contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("console", self._note)
        with site.log_in(user, password) as logged_in:
            context.add_cookies(
                [{"name": n, "value": v, "url": site.url} for n, v in logged_in.cookies.items()]
            )
        page.goto("/")
        return page

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.problems.append(message.text)

    def close(self):
        for context in self.contexts:
            for page in context.pages:
                # Chromium never closes a page caught mid-navigation (crbug.com/536385539),
                # and an assertion waits for the navigation to end.
                expect(page.locator(":root")).to_be_attached()
            context.close()
