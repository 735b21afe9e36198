"""What every adapter must do. Each check is given the program of one framework.

A program has `run` and `arun`, which take the model's tool calls and return what it hears back,
and `pause` and `resume`, which keep a run in a folder. `resume` gives None if it pauses again.
Each takes `functions`, to use as the agent's tools.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterable
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from hitl_client import Client
from pydantic import AliasChoices, BaseModel, Field, RootModel, SecretStr, field_validator
from reviewer import Reviewer, wait_for

ASKED = "Please refund A1."
REFUND = ("refund", {"order": "A1", "amount": 240})
client, reviewer, ran = Client(agent="billing", timeout=60), Reviewer(), []


def refund(order: str, amount: float, currency: str = "USD") -> str:
    """Refund an order."""
    if order == "broken":
        raise RuntimeError("The bank is down")
    ran.append([order, amount, currency])
    return f"Refunded {amount:g} {currency}"


def look_up(order: str) -> str:
    """The policy lets this run alone."""
    return "It was delivered."


class Changes(BaseModel):
    name: str | None = None
    email: str | None = None


def update(customer: str, changes: list[Changes]) -> str:
    """Set only the fields that are given."""
    ran.extend(each.model_dump(exclude_unset=True) for each in changes)
    return "Updated"


class Transfer(BaseModel):
    cents: int
    reference: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("cents")
    @classmethod
    def _from_dollars(cls, dollars):
        return dollars * 100


def send(to: str, transfer: Transfer) -> str:
    """Its validation changes what the model wrote."""
    ran.append({"to": to, "transfer": transfer.model_dump()})
    return "Sent"


def log_in(user: str, password: SecretStr) -> str:
    """Log in."""
    ran.append(password.get_secret_value())
    return "Done"


SEND = ("send", {"to": "Al", "transfer": {"cents": 2, "dry_run": True}})


@contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        said = str(error)
    else:
        raise AssertionError(f"No {kind} was raised")
    assert text in said, said


def equal(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


@cache
def _folders():
    return tempfile.TemporaryDirectory()


def new_folder():
    return Path(tempfile.mkdtemp(dir=_folders().name))


def run_manual(heading, **names):
    page = (Path(__file__).parents[3] / "docs/client.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    names["review"] = client
    for code in re.findall(r"^```python\n(.*?)^```", section, re.DOTALL | re.MULTILINE):
        for part in re.split(r"^(?=# Later)", code, flags=re.MULTILINE):
            if part.startswith("# Later"):
                reviewer.decide()
            exec(part, names)
    return names


def check_approval_shows_defaults_the_session_and_the_whole_conversation(program):
    with reviewer.deciding() as review:
        heard = program.run([("look_up", {"order": "A1"})], [REFUND])

    equal(heard, ["It was delivered.", "Refunded 240 USD"])
    equal(ran, [["A1", 240, "USD"]])
    equal(review.result()["args"], {"order": "A1", "amount": 240, "currency": "USD"})
    sent = json.dumps(review.result()["context"]["messages"])
    assert sent.index(ASKED) < sent.index("It was delivered.") < sent.index("240"), sent
    action = reviewer.last_action("succeeded")
    equal((action["result"], action["session"].split(":")[1]), ("Refunded 240 USD", "chat-7"))


def check_an_edit_runs_and_the_model_hears_of_it(program):
    with reviewer.deciding(edit={"amount": 50, "currency": "EUR"}, reason="Part only"):
        (heard,) = asyncio.run(program.arun([REFUND]))

    equal(ran, [["A1", 50, "EUR"]])
    assert heard.startswith("Refunded 50 EUR\n\nA reviewer changed"), heard
    assert heard.endswith("The reviewer adds: Part only"), heard


def check_an_edit_that_does_not_fit_runs_nothing(program):
    for edit in ({"amount": "plenty"}, {"amuont": 5}):
        with reviewer.deciding(edit=edit):
            (heard,) = program.run([REFUND])

        assert heard.startswith("Rejected: refund did not run."), heard
        assert min(edit) in reviewer.last_action("failed")["reason"]
    equal(ran, [])


def check_an_edit_sets_no_field_that_it_left_alone(program):
    changes = [{"email": "a@example.com"}, {"name": "Ada l"}]
    with reviewer.deciding(edit={"changes": [{"name": "Ada L.", "email": None}]}):
        program.run([("update", {"customer": "C1", "changes": changes})], functions=[update])

    equal(ran, [{"name": "Ada L."}])


def check_a_call_is_shown_as_it_will_run(program):
    for edit in (None, {"to": "Bo"}):
        with reviewer.deciding(edit=edit) as review:
            program.run([SEND], functions=[send])

        equal(ran.pop(), review.result()["args"] | (edit or {}))
        equal(review.result()["args"]["transfer"]["cents"], 200)


def check_an_edit_that_validation_would_change_or_drop_runs_nothing(program):
    for edit, cause in (({"cents": 150}, "changes cents"), ({"dry": True}, "takes no dry")):
        call = ("send", {"to": "Al", "transfer": {"cents": 0}})
        with reviewer.deciding(edit={"transfer": {"cents": 0, "reference": "R"} | edit}):
            (heard,) = program.run([call], functions=[send])

        assert cause in heard, heard
    equal(ran, [])


def check_a_deleted_field_is_gone_whichever_name_the_model_used(program):
    class Mail(BaseModel):
        to: str = Field(validation_alias=AliasChoices("recipient", "rcpt"))
        bcc: list[str] = Field([], validation_alias=AliasChoices("bccList", "bcc"))

    def mail(mail: Mail, text: str):
        """Send it."""
        ran.append(mail.model_dump())

    call = ("mail", {"mail": {"rcpt": "al", "bcc": ["outsider"]}, "text": "Hi"})
    with reviewer.deciding(edit={"mail": {"recipient": "al"}}) as review:
        program.run([call], functions=[mail])

    equal(review.result()["args"]["mail"], {"recipient": "al", "bccList": ["outsider"]})
    equal(ran, [{"to": "al", "bcc": []}])


def check_unusual_types_are_shown_validated_too(program):
    @dataclass
    class Job:
        name: str
        id: str = field(init=False, default_factory=lambda: uuid4().hex)

    def find(
        transfer: Transfer,
        job: Job,
        like: re.Pattern[str],
        ids: Iterable[int],
        tags: RootModel[list[str]],
        most: float = float("inf"),
    ):
        """Find it."""
        ran.append([transfer.cents, job.name, like.pattern, list(ids), tags.root, most])

    args = {"job": {"name": "j"}, "like": "a.*", "ids": [1], "tags": ["t"]}
    call = ("find", args | {"transfer": {"cents": 2, "reference": "R"}})
    with reviewer.deciding(edit={"tags": ["u"]}) as review:
        program.run([call], functions=[find])

    shown = args | {"transfer": {"cents": 200, "reference": "R"}, "most": "inf"}
    equal(review.result()["args"], shown)
    equal(ran, [[200, "j", "a.*", [1], ["u"], float("inf")]])


def check_a_value_that_cannot_be_kept_as_approved_runs_nothing(program):
    class Stamped(BaseModel):
        stamp: str = ""

        def model_post_init(self, _):
            self.stamp = uuid4().hex

    def file(record: Stamped, name: str):
        """File it."""
        ran.append(record.stamp)

    with reviewer.deciding() as review:
        (heard,) = program.run([("file", {"record": {}, "name": "n"})], functions=[file])

    if ran:  # Pydantic AI hands over the very object that was shown
        equal(ran, [review.result()["args"]["record"]["stamp"]])
    else:
        assert "other values than were approved: its validation changes stamp" in heard, heard


def check_a_field_with_the_password_format_is_a_secret(program):
    def unlock(pin: Annotated[str, Field(json_schema_extra={"format": "password"})]):
        """Unlock it."""
        ran.append(pin)

    with reviewer.deciding() as review:
        program.run([("unlock", {"pin": "hunter2pw"})], functions=[unlock])

    equal(ran, ["hunter2pw"])
    assert "hunter2pw" not in json.dumps(review.result()), review.result()


def check_a_secret_reaches_the_tool_and_is_stored_in_no_call(program):
    calls = [REFUND, ("log_in", {"user": "ada", "password": "hunter2pw"})]

    def decide():
        return [reviewer.decide() for _ in calls]

    with reviewer.meanwhile(decide) as reviews:
        program.run(calls, functions=[refund, log_in])

    assert "hunter2pw" in ran, ran
    assert "hunter2pw" not in json.dumps(reviews.result()), reviews.result()


def check_a_paused_call_keeps_the_default_that_was_approved(program):
    program.pause(folder := new_folder(), [SEND], functions=[send])
    review = reviewer.decide()

    equal((program.resume(folder, functions=[send]), ran), (["Sent"], [review["args"]]))


def check_a_rejection(program):
    with reviewer.deciding("reject", reason="Too late"):
        equal(program.run([REFUND]), ["Rejected: refund did not run. Reason: Too late"])
    equal(ran, [])


def check_an_answer_stands_in_for_the_result(program):
    with reviewer.deciding("answer", answer="Done by phone"):
        equal(program.run([REFUND]), ["Done by phone"])
    equal(ran, [])


def check_a_timeout_withdraws(program):
    (heard,) = program.run([REFUND], timeout=1)

    equal(
        heard,
        "Rejected: refund did not run. Reason: The wait for approval timed out after 1 second.",
    )
    reviewer.last_action("cancelled")
    equal((ran, reviewer.open_reviews()), ([], []))


def check_cancelling_withdraws(program):
    async def cancel():
        task = asyncio.create_task(program.arun([REFUND]))
        await asyncio.to_thread(reviewer.next_review)
        task.cancel()
        with raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    reviewer.last_action("cancelled")
    equal(ran, [])


def check_parallel_calls_wait_together(program):
    def decide():
        wait_for(lambda: len(reviewer.open_reviews()) == 2)
        for review in reviewer.open_reviews():
            verdict = "approve" if review["args"]["order"] == "B2" else "reject"
            reviewer.decide(verdict, review, reason="No" if verdict == "reject" else None)

    with reviewer.meanwhile(decide):
        heard = program.run([REFUND, ("refund", {"order": "B2", "amount": 9})])

    equal(heard, ["Rejected: refund did not run. Reason: No", "Refunded 9 USD"])


def check_a_tools_error_is_reported(program):
    with reviewer.deciding():
        try:
            program.run([("refund", {"order": "broken", "amount": 1})])
        except RuntimeError as error:
            equal(str(error), "The bank is down")
    reviewer.last_action("failed")


def check_no_verdict_fails_the_run(program):
    with raises(Exception, "does not accept the token"):
        program.run([REFUND], client=Client(token="wrong"))
    equal(ran, [])


def check_a_pause_resumes_once_in_another_process(program):
    folder = new_folder()
    program.pause(folder, [("look_up", {"order": "A1"}), REFUND])
    equal(program.resume(folder), None)  # resuming approves nothing
    equal(len(reviewer.open_reviews()), 1)
    reviewer.decide(edit={"amount": 50})

    command = [sys.executable, program.__file__, str(folder)]
    heard, ran_there = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    )

    equal(ran_there, [["A1", 50, "USD"]])
    assert heard[-1].startswith("Refunded 50 USD\n\nA reviewer changed amount"), heard
    equal((program.resume(folder), ran, reviewer.open_reviews()), (heard, [], []))


def check_paused_runs_that_look_alike_get_their_own_verdicts(program):
    first, second = new_folder(), new_folder()
    program.pause(first, [REFUND])
    reviewer.decide()
    program.pause(second, [REFUND])
    reviewer.decide("reject", reason="Twice")

    equal(program.resume(second), ["Rejected: refund did not run. Reason: Twice"])
    equal(program.resume(first), ["Refunded 240 USD"])


def check_parallel_paused_calls_are_decided_apart(program):
    folder = new_folder()
    program.pause(folder, [REFUND, ("refund", {"order": "B2", "amount": 9})])
    reviewer.decide()
    equal((program.resume(folder), len(ran)), (None, 1))
    reviewer.decide()

    equal(sorted(program.resume(folder)), ["Refunded 240 USD", "Refunded 9 USD"])
    equal(len(ran), 2)


def serve(program):
    """Runs the check named on each line of input, since a framework is slow to import."""
    if sys.argv[1:]:
        print(json.dumps([program.resume(Path(sys.argv[1])), ran]))
        return
    for name in map(str.strip, sys.stdin):
        ran.clear()
        try:
            with redirect_stdout(sys.stderr):
                getattr(program, name)() if hasattr(program, name) else globals()[name](program)
            problem = None
        except BaseException:
            problem = traceback.format_exc()
        os.write(1, f"{json.dumps(problem)}\n".encode())
