"""Use pages as a browser without JavaScript does, through Django's test client."""

import json
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from django.test import Client

from tests.support.desk import user


class Page:
    def __init__(self, client, response):
        self.client, self.response, self.status = client, response, response.status_code
        self.url = response.wsgi_request.get_full_path()
        self.html = BeautifulSoup(response.content, "html.parser")

    @property
    def text(self):
        return self.text_of("body") if self.html.body else self.html.get_text()

    def text_of(self, selector):
        return " ".join(" ".join(e.get_text() for e in self.html.select(selector)).split())

    def field(self, name):
        return _value(self.html.find(attrs={"name": name}))

    def error(self, name):
        return self.html.find(id=f"error:{name}").get_text()

    def follow(self, selector):
        """Open the first link that matches."""
        return self.open(urljoin(self.url, self.html.select_one(selector)["href"]))

    def open(self, address, **headers):
        """In the same browser."""
        return Page(self.client, self.client.get(address, follow=True, headers=headers))

    def poll(self):
        """What a review's page gets when it next asks for news."""
        asking = self.html.find(id="news")
        return self.open(asking["hx-get"], HX_Request="true", **json.loads(asking["hx-headers"]))

    def press(self, label, typed=None):
        """Send the form of the first button that starts with this label."""
        buttons = self.html.find_all("button")
        button = next(b for b in buttons if b.get_text().strip().startswith(label))
        form = button.find_parent("form")
        data = {}
        for control in form.select("input[name], select[name], textarea[name]"):
            if control.get("type") not in ("checkbox", "radio") or control.has_attr("checked"):
                data.setdefault(control["name"], []).append(_value(control))
        data |= typed or {}
        if button.get("name"):
            data[button["name"]] = button.get("value", "")
        address, headers = form.get("action", self.url), {"Referer": self.url}
        return Page(self.client, self.client.post(address, data, follow=True, headers=headers))


def _value(control):
    if control.name == "textarea":
        return control.get_text().removeprefix("\n").replace("\n", "\r\n")
    if control.name == "select":
        option = control.find("option", selected=True) or control.option
        return option.get("value", option.get_text())
    return control.get("value", "on" if control.get("type") == "checkbox" else "")


def open_page(address, as_user=None, **headers):
    """`address` is a path, a review or a run."""
    client = Client()
    client.force_login(as_user or user("reviewer"))
    path = address if isinstance(address, str) else address.get_absolute_url()
    return Page(client, client.get(path, follow=True, headers=headers))
