"""Get second opinions on a history's held actions, asking only for those never answered."""

import hmac
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import cache, partial
from uuid import UUID

from approvals.core.actions.opinion_endings import Ending
from approvals.core.policies import any_secret_names
from approvals.insights.backtest.comparison import Outcome
from approvals.insights.backtest.history import Line
from approvals.insights.backtest.replay import Replay
from approvals.insights.second_opinion.asking import ask
from approvals.insights.second_opinion.evidence import Evidence, Judged
from approvals.insights.second_opinion.question import (
    Entry,
    NoOpinion,
    Question,
    as_data,
    call_fields,
    entries_in,
    question_about,
)
from approvals.insights.second_opinion.records import question_on
from approvals.models import Action, DigestKey, Review, StoredAnswer
from approvals.policy.document import Policy
from approvals.policy.past import SHARED_SESSION
from approvals.values.secrets import Secrets, under
from approvals.values.text import counted

AT_ONCE = 8
# After this many failures with no answer yet, the rest would only fail too.
FAILURES_BEFORE_GIVING_UP = 24

Key = tuple[str, str]  # a reader, and a subject as `StoredAnswer` has it
Scored = Iterable[tuple[Line, float | None]]


class Answers:
    """Those that earlier backtests got from the readers of a policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._of = policy, cache(self._load)

    def get(self, key: Key) -> float | None:
        return self._of(key[0]).get(key[1])

    def add(self, key: Key, p_wrong: float) -> None:
        row = StoredAnswer(reader=key[0], subject=key[1], p_wrong=p_wrong)
        StoredAnswer.objects.bulk_create([row], ignore_conflicts=True)
        self._of(key[0])[key[1]] = p_wrong

    def given_to(self, line: Line, subject: str) -> Line:
        reader = self.policy.reader_for(line.agent)
        p_wrong = self.get((reader, subject)) if reader else None
        return line if p_wrong is None else line.with_opinion(reader, p_wrong)

    @staticmethod
    def _load(reader: str) -> dict[str, float]:
        return dict(StoredAnswer.objects.filter(reader=reader).values_list("subject", "p_wrong"))


@dataclass
class Plan:
    """What a backtest has to ask. A line's number counts from 0."""

    policy: Policy
    answers: Answers
    held: int = 0
    subjects: dict[int, str] = field(default_factory=dict)
    questions: dict[Key, Question] = field(default_factory=dict)
    problems: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    tokens: int = 0

    def add(self, key: Key, question: Question) -> None:
        if self.wants(key):
            self.questions[key] = question

    def wants(self, key: Key) -> bool:
        """Counts it as a problem, if only the limit is in the way."""
        if key in self.questions or self.answers.get(key) is not None:
            return False
        if is_full := len(self.questions) >= (limit := self.policy.second_opinion.daily_limit):
            self.problems[f"one backtest asks at most {limit:,} times. Run it again for more"] += 1
        return not is_full

    def ask_all(self) -> Iterator[Ending]:
        """Each answer is stored as it comes, so an interrupted backtest loses none."""
        threads, answered = ThreadPoolExecutor(AT_ONCE), False
        limits = self.policy.second_opinion
        keys = {threads.submit(ask, each, limits): key for key, each in self.questions.items()}
        try:
            for done, future in enumerate(as_completed(keys), 1):
                ending = future.result()
                self.tokens += ending.input_tokens + ending.output_tokens
                if ending.p_wrong is None:
                    self.problems[ending.problem] += 1
                else:
                    self.answers.add(keys[future], ending.p_wrong)
                    answered = True
                yield ending
                if not answered and FAILURES_BEFORE_GIVING_UP == done < len(keys):
                    self.problems[f"the first {done} requests all failed"] += len(keys) - done
                    return
        finally:
            threads.shutdown(cancel_futures=True)

    def notes(self) -> Iterator[str]:
        for problem, count in self.problems.items():
            yield f"For {counted(count, 'action')} there is no second opinion, because {problem}."


class BlindVerdicts:
    """Of people who decided before there was any second opinion to see."""

    def __init__(self, policy: Policy) -> None:
        self.miss_at_most = float(policy.second_opinion.miss_at_most)
        self.by_agent: defaultdict[str, list[Judged]] = defaultdict(list)

    def add(self, outcome: Outcome) -> None:
        line, p_wrong = outcome.line, outcome.second_opinion
        if p_wrong is not None and line.was_judged and not line.replay.was_read:
            was_wrong = line.was_wrong or line.was_edited
            self.by_agent[line.agent].append(Judged(p_wrong, was_wrong, line.session or line.run))

    def in_words(self) -> Iterator[str]:
        for agent, sample in sorted(self.by_agent.items()):
            evidence = Evidence(sample, self.miss_at_most)
            curve = evidence.trade_off
            quality = f", with an AUROC of {curve.auroc:.2f}" if curve else ""
            yield f"{agent}: {counted(len(sample), 'judged action')}{quality}. {evidence.advice}"


def plan_for_stored(scored: Scored, policy: Policy) -> Plan:
    plan = Plan(policy, Answers(policy))
    for _, line in _held(scored, policy):
        plan.held += 1
        key = (policy.reader_for(line.agent), line.id)
        if line.opinion_under(policy) is None and plan.wants(key):
            try:
                plan.add(key, _about_stored(line.id, policy))
            except NoOpinion as problem:
                plan.problems[str(problem)] += 1
    return plan


def plan_for_file(scored: Scored, again: Iterable[Line], policy: Policy) -> Plan:
    """The file is read twice, so that only the sessions still needed are kept in memory."""
    plan, digest_key = Plan(policy, Answers(policy)), DigestKey.read()
    names_of = cache(partial(any_secret_names, policy=policy))
    secrets: defaultdict[str, Secrets] = defaultdict(Secrets)

    def noting_secrets() -> Scored:
        """A secret may be typed long before the call that shows it to be one."""
        for line, risk in scored:
            names = policy.secret_arguments(line.call()) | names_of(line.agent)
            for name, value in under(names, [line.args, line.edited_args]):
                secrets[_session_of(line)].learn(value, name)
            yield line, risk

    held = {number: _session_of(line) for number, line in _held(noting_secrets(), policy)}
    last_held = {session: number for number, session in held.items()}
    pasts: defaultdict[str, _Past] = defaultdict(_Past)
    plan.held = len(held)
    for number, line in enumerate(again):
        if number > last_held.get(session := _session_of(line), -1):
            continue
        past = pasts.pop(session, _Past()) if number == last_held[session] else pasts[session]
        past.hear(line)
        if number in held and line.opinion_under(policy) is None:
            call = call_fields(line.agent, line.on_behalf_of, line.at, line.tool, line.args)
            procedure, known = policy.agent(line.agent).procedure, secrets.get(session)
            try:
                asked = question_about(call, past.of(line), procedure, known, names_of(line.agent))
            except NoOpinion as problem:
                plan.problems[str(problem)] += 1
            else:
                subject = hmac.digest(digest_key, asked.user.encode(), "sha256").hex()[:32]
                plan.subjects[number] = subject
                plan.add((policy.reader_for(line.agent), subject), asked)
        past.remember(line)
    return plan


def _session_of(line: Line) -> str:
    is_named = line.session and not line.session.startswith(SHARED_SESSION)
    return line.session if is_named else line.run


class _Past:
    """One session of a file. A line's messages go on from those of its own run."""

    def __init__(self) -> None:
        self.entries: list[tuple[str | None, Entry]] = []  # with the run, for a message

    def hear(self, line: Line) -> None:
        said = {"messages": [vars(message) for message in line.messages]} if line.messages else {}
        self.entries += ((line.run, Entry(entry.fields)) for entry in entries_in(said))

    def remember(self, line: Line) -> None:
        """Never its verdict, which may have been given long afterwards."""
        ran = {"from": "tool", "tool": line.tool, "args": line.edited_args or line.args}
        unknown = {"status": "proposed, with no result"}
        outcome = unknown if line.result is None else {"result": as_data(line.result)}
        self.entries.append((None, Entry(ran | outcome)))

    def of(self, line: Line) -> list[Entry]:
        return [entry for run, entry in self.entries if run in (None, line.run)]


def _held(scored: Scored, policy: Policy) -> Iterator[tuple[int, Line]]:
    replay = Replay(policy, with_opinions=False)
    for number, (line, risk) in enumerate(scored):
        if replay.take(line, risk).is_read:
            yield number, line


def _about_stored(id: str, policy: Policy) -> Question:
    states = Review.objects.filter(action=UUID(id)).exclude(subgraph_state=None)
    state = states.values_list("subgraph_state", flat=True).first()
    return question_on(Action.objects.get(pk=id), policy, state)
