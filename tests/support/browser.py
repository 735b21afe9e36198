from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.site import PASSWORD
from tests.support.waiting import PATIENCE_SECONDS

expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 3)

# A theme changes only colours, so the second pass needs only the rules that look at them.
_RULES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}}


def serious_violations(page):
    """What axe finds on the page as it stands, in the light theme and in the dark one."""
    found = []
    for theme, rules in _RULES.items():
        page.emulate_media(color_scheme=theme)
        page.evaluate("document.getAnimations().forEach(animation => animation.finish())")
        # Preloading would copy the stylesheets inline, which the site forbids.
        options = {"resultTypes": ["violations"], "preload": False} | rules
        for violation in Axe().run(page, options=options).response["violations"]:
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
        page.goto("/login/")
        page.get_by_label("Username").fill(user)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(lambda url: "/login/" not in url)
        return page

    def _note(self, message):
        if "Content Security Policy" in message.text:
            self.problems.append(message.text)

    def close(self):
        for context in self.contexts:
            context.close()
