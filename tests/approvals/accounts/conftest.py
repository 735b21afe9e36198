import pytest
from django.test import Client

from approvals.accounts.signing_in import configuration
from approvals.accounts.users import add_user
from approvals.core.reviews.permissions import group_named
from approvals.models import ProviderGroup
from tests.support.pages import Page
from tests.support.provider import running_provider

PASSWORD = "a long enough password"


@pytest.fixture(autouse=True)
def _database(transactional_db):
    """allauth tells of a new authenticator once its transaction has committed."""


@pytest.fixture
def provider(settings):
    with running_provider() as provider:
        for name, value in provider.env.items():
            setattr(settings, name, value)
        yield provider


def mapped(name, role="reviewer", groups=(), kind="group"):
    mapping = ProviderGroup(name=name, role=role, kind=kind)
    configuration.save_mapping(mapping, [*map(group_named, groups)], "test")


def account(name="dana", role="reviewer", **fields):
    user = add_user(name, role, actor="test", password=PASSWORD)
    vars(user).update(fields)
    user.save()
    return user


def at(address, client=None):
    client = client or Client()
    return Page(client, client.get(address, follow=True))


def by_password(name="dana", address="/account/", client=None):
    page = at(f"/login/?next={address}", client)
    return page.press("Log in", {"username": name, "password": PASSWORD})


def by_provider(provider, subject="sub-1", client=None, **claims):
    if claims:
        provider.add(subject, **claims)
    client = client or Client()
    started = client.get("/login/provider/?next=/account/")
    if started.status_code != 302:
        return Page(client, started)
    return at(provider.authorize(started.url, sub=subject), client)


def is_logged_in(page):
    return page.client.get("/account/").status_code == 200


def status_with(token):
    return Client().get("/api/v1/reviews", headers={"Authorization": f"Bearer {token}"}).status_code
