from html import unescape
from html.parser import HTMLParser

import pytest
from django.test import Client
from django.utils.html import strip_tags

from tests.support.desk import user


class Page(HTMLParser):
    """A reply, and what a browser would send from the form in its main part."""

    def __init__(self, visitor, reply):
        super().__init__()
        self.visitor, self.reply, self.html = visitor, reply, reply.content.decode()
        self.url = reply.wsgi_request.get_full_path()
        self.values, self._open = {}, None
        main = self.html.partition("<main")[2]
        self.text = " ".join(unescape(strip_tags(f"<main{main}".replace("<", " <"))).split())
        self.feed(main)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea") and "name" in given:
            self._open = (tag, given["name"])
        elif tag == "option" and self._open:
            if "selected" in given or self._open[1] not in self.values:
                self.values[self._open[1]] = [given["value"]]
        elif tag == "input" and "name" in given:
            default = "on" if given["type"] == "checkbox" else ""
            if given["type"] not in ("submit", "checkbox", "radio") or "checked" in given:
                self.values.setdefault(given["name"], []).append(given.get("value", default))

    def handle_data(self, text):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = [text.removeprefix("\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None

    def send(self, typed=None, **more):
        return self.visitor.post(self.url, self.values | (typed or {}) | more)


class Visitor:
    def __init__(self, account):
        self.user, self.client = account, Client()
        self.client.force_login(account)

    def open(self, path):
        return Page(self, self.client.get(_address(path), follow=True))

    def post(self, path, data=None):
        return Page(self, self.client.post(_address(path), data, follow=True))

    def set(self, key, value):
        return self.open("policy/settings/").send({key: value})

    def publish(self, **more):
        return self.open("policy/draft/").send(**more)


def _address(path):
    return path if path.startswith("/") else f"/admin/{path}"


def _admin(name):
    account = user(name, "admin")
    account.set_password("a long enough password")
    account.save()
    return Visitor(account)


@pytest.fixture
def first(db):
    return _admin("admin-a")


@pytest.fixture
def second(db):
    return _admin("admin-b")
