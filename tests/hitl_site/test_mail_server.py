import pytest
from django.core.exceptions import ImproperlyConfigured

from hitl_site.environment import mail_settings


@pytest.fixture
def read(monkeypatch):
    def read(url, sender="Reviews <reviews@example.com>"):
        monkeypatch.setenv("HITL_EMAIL_URL", url)
        monkeypatch.setenv("HITL_EMAIL_FROM", sender)
        return mail_settings()

    return read


def test_with_no_setting_no_server_is_named(read):
    assert read("", "") == {
        "EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend",
        "EMAIL_HOST": "",
    }


def test_a_url_gives_the_server_the_login_and_the_encryption(read):
    assert read(" SMTP+TLS://me%40example.com:p%2Fss@Mail.example.com/ ") == {
        "EMAIL_HOST": "mail.example.com",
        "EMAIL_PORT": 587,
        "EMAIL_HOST_USER": "me@example.com",
        "EMAIL_HOST_PASSWORD": "p/ss",
        "EMAIL_USE_TLS": True,
        "EMAIL_USE_SSL": False,
        "DEFAULT_FROM_EMAIL": "Reviews <reviews@example.com>",
    }


@pytest.mark.parametrize(
    "url", ["s3cret", "smtp://", "http://me:s3cret@example.com", "smtp://me:s3cret/x@example.com"]
)
def test_a_bad_url_is_explained_without_being_repeated(read, url):
    with pytest.raises(ImproperlyConfigured, match="HITL_EMAIL_URL must look like") as raised:
        read(url)

    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("sender", ["", "Reviews", "a@example.com\nBcc: b@example.com"])
def test_mail_needs_a_sender(read, sender):
    with pytest.raises(ImproperlyConfigured, match="HITL_EMAIL_FROM must be"):
        read("smtp://mail.example.com", sender)
