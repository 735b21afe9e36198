from standardwebhooks import Webhook

from tests.support.receivers import HANG, MailServer, Receiver
from tests.support.waiting import wait_for
from tests.support.work import PROJECT, refund

SET_UP = """
from approvals.models import User
from approvals.integrations.destinations import add
User.objects.filter(username="reviewer").update(email="reviewer@example.com")
topics = ["review.opened", "review.decided", "run.ended"]
for name, url in {!r}.items():
    print(add("webhook", "test", name=name, url=url, topics=topics).signing_secret)
"""


def test_word_gets_out_past_a_hanging_receiver_a_failing_one_and_a_dead_broker(site):
    with MailServer() as smtp, Receiver(HANG) as hanging, Receiver(500) as flaky:
        site.env |= {
            "HITL_AGENTS": str(PROJECT),
            "HITL_EMAIL_URL": f"smtp://127.0.0.1:{smtp.port}",
            "HITL_EMAIL_FROM": "reviews@example.com",
        }
        if site.redis:
            site.env["HITL_BASE_URL"] = site.url  # embedded, the server knows its own address
        site.start(workers=2, concurrency=1)
        secret, _ = site.shell(SET_UP.format({"flaky": flaky.url, "hangs": hanging.url})).split()

        review = site.wait_for_review(site.start_run("caller", refund()))
        wait_for(lambda: smtp.messages and hanging.requests and flaky.requests, "first attempts")
        flaky.status = 200
        site.decide(review)
        site.wait_for_run(review["run"], "completed")
        if site.redis:
            site.redis.stop()
        site.post(f"/runs/{site.start_run('quitter', {})}/cancel")

        def accepted():
            return [Webhook(secret).verify(r.body, r.headers) for r in flaky.requests[1:]]

        def has_heard_all():
            heard = {(event["type"], event["data"]["status"]) for event in accepted()}
            return heard >= {
                ("review.opened", "open"),
                ("review.decided", "approved"),
                ("run.ended", "completed"),
                ("run.ended", "cancelled"),
            }

        wait_for(has_heard_all, "the retry and the later events")

    assert f"{site.url}/reviews/{review['id']}/" in smtp.messages[0].get_content()
    assert "Could not deliver to flaky. It answered with status 500." in site.log.read_text()
    assert "s3cret" not in site.log.read_text()
