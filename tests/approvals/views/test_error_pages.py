"""Pages are never cached, so going back would find an empty form."""

import pytest

from tests.support.pages import open_page
from tests.support.work import label


@pytest.fixture
def page(waiting):
    return open_page(waiting(label()))


def test_an_outdated_form_says_that_nothing_was_saved(page):
    page.client.handler.enforce_csrf_checks = True

    refused = page.press("Reject", {"reason": "No.", "csrfmiddlewaretoken": "old"})
    live = page.client.post(page.url, headers={"HX-Request": "true"})

    assert (refused.status, live.status_code) == (403, 403)
    assert "nothing was saved. Open its page again, and fill it in anew." in refused.text
    assert "nothing was saved. Copy what you typed, and reload the page." in live.text


def test_a_form_that_is_too_large_says_that_nothing_was_saved(page, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20

    refused = page.press("Reject", {"reason": "x" * 2**20})

    assert (refused.status, refused.text) == (413, "A form may hold up to 1 MB. Nothing was saved.")
