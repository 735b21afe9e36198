from contextlib import suppress

import pytest
from django.db import connection
from standardwebhooks import Webhook, WebhookVerificationError

from approvals.integrations import destinations
from approvals.models import AuditEvent, Destination
from tests.approvals.admin.conftest import Visitor
from tests.approvals.integrations.conftest import deliver, webhook
from tests.approvals.integrations.test_admin_pages import SECRET
from tests.support.desk import user


class Rotation:
    def __init__(self, receiver):
        self.receiver, self.hook = receiver, webhook(receiver)
        self.admin, self.secrets = Visitor(user("admin", "admin")), [self.hook.signing_secret]
        self.page = f"approvals/webhook/{self.hook.pk}/secret/"

    def replace(self, **more):
        self.secrets.append(SECRET.search(self.admin.post(self.page, more).text)[0])

    def signers(self):
        """The numbers of the secrets by which a new request verifies."""
        destinations.send_test(self.hook, "test")
        deliver()
        request, found = self.receiver.requests.pop(), []
        for number, secret in enumerate(self.secrets):
            with suppress(WebhookVerificationError):
                Webhook(secret).verify(request.body, request.headers)
                found.append(number)
        return found


@pytest.fixture
def rotation(receive):
    return Rotation(receive())


def test_each_replaced_secret_signs_for_a_day(rotation, later):
    rotation.replace()
    later(hours=23)
    assert rotation.signers() == [0, 1]

    rotation.replace()
    assert rotation.signers() == [0, 1, 2]
    later(hours=1)
    assert rotation.signers() == [1, 2]
    later(hours=23)
    assert rotation.signers() == [2]


def test_a_secret_that_leaked_is_ended_on_replacing_it_or_afterwards(rotation):
    rotation.replace(leaked="on")
    assert rotation.signers() == [1]

    rotation.replace()
    page = rotation.admin.open(rotation.page)
    assert "End the old secret now" in page.text
    assert "whsec_" not in page.html
    page.send(end_old="")

    assert rotation.signers() == [2]
    assert AuditEvent.objects.filter(kind="webhook.old_secret_ended", actor="admin").count() == 2


def test_the_old_secret_is_encrypted_and_takes_a_new_key(rotation, rekey):
    rotation.replace()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {Destination._meta.db_table}")
        assert "whsec_" not in str(cursor.fetchall())

    rekey()

    assert rotation.signers() == [0, 1]
