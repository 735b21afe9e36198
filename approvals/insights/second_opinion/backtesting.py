"""Get second opinions on a history's held actions, asking only for those never answered."""

import hmac
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import cache
from uuid import UUID

from approvals.core.actions.opinion_endings import Ending
from approvals.core.policies import secret_names
from approvals.insights.backtest.comparison import Outcome
from approvals.insights.backtest.history import Line
from approvals.insights.backtest.replay import Replay
from approvals.insights.second_opinion import question as questions
from approvals.insights.second_opinion.asking import ask
from approvals.insights.second_opinion.evidence import Evidence, Judged
from approvals.insights.second_opinion.question import Entry, NoOpinion, Question
from approvals.insights.second_opinion.records import question_on
from approvals.models import Action, DigestKey, Review, StoredAnswer
from approvals.policy.document import Policy
from approvals.values.secrets import Secrets
from approvals.values.text import counted

AT_ONCE = 8
# After this many failures with no answer yet, the rest would only fail too.
FAILURES_BEFORE_GIVING_UP = 24

Key = tuple[str, str]  # a reader, and a subject as `StoredAnswer` has it
Scored = Iterable[tuple[Line, float | None]]


class Answers:
    """Those that earlier backtests got from the readers of a policy."""

    def __init__(self, policy: Policy) -> None:
        self.reader_for = cache(policy.reader_for)
        self._of = cache(self._load)

    def get(self, key: Key) -> float | None:
        return self._of(key[0]).get(key[1])

    def add(self, key: Key, p_wrong: float) -> None:
        row = StoredAnswer(reader=key[0], subject=key[1], p_wrong=p_wrong)
        StoredAnswer.objects.bulk_create([row], ignore_conflicts=True)
        self._of(key[0])[key[1]] = p_wrong

    def given_to(self, line: Line, subject: str) -> Line:
        reader = self.reader_for(line.agent)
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

    def add(self, key: Key, question: Callable[[], Question]) -> None:
        limit = self.policy.second_opinion.daily_limit
        if key in self.questions or self.answers.get(key) is not None:
            return
        if len(self.questions) >= limit:
            self.problems[f"one backtest asks at most {limit:,} times. Run it again for more"] += 1
            return
        try:
            self.questions[key] = question()
        except NoOpinion as problem:
            self.problems[str(problem)] += 1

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


class UnledVerdicts:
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
        if line.opinion_under(policy) is None:
            key = (policy.reader_for(line.agent), line.id)
            plan.add(key, lambda id=line.id: _about_stored(id, policy))  # type: ignore[misc]
    return plan


def plan_for_file(scored: Scored, again: Iterable[Line], policy: Policy) -> Plan:
    """The file is read twice, so that only the conversations still needed are kept in memory."""
    plan, names_of, digest_key = (
        Plan(policy, Answers(policy)),
        cache(secret_names),
        DigestKey.read(),
    )
    secrets: dict[str, Secrets] = {}

    def noting_secrets() -> Scored:
        for line, risk in scored:
            if names := policy.secret_arguments(line.call()) | names_of(line.agent):
                secrets.setdefault(line.run, Secrets()).hide([line.args, line.edited_args], names)
            yield line, risk

    held = {number: line.run for number, line in _held(noting_secrets(), policy)}
    last_held = {run: number for number, run in held.items()}
    records: defaultdict[str, list[Entry]] = defaultdict(list)
    plan.held = len(held)
    for number, line in enumerate(again):
        if number > last_held.get(line.run, -1):
            continue
        hide = secrets.setdefault(line.run, Secrets()).hide
        record = records[line.run]
        record += (Entry(hide(entry.fields)) for entry in questions.entries_of(line.conversation))
        if number in held and line.opinion_under(policy) is None:
            try:
                procedure = policy.agent(line.agent).procedure
                question = questions.question_about(hide(_call_in(line)), record, procedure)
            except NoOpinion as problem:
                plan.problems[str(problem)] += 1
            else:
                subject = hmac.digest(digest_key, question.user.encode(), "sha256").hex()[:32]
                plan.subjects[number] = subject
                plan.add((policy.reader_for(line.agent), subject), lambda q=question: q)  # type: ignore[misc]
        record.append(Entry(hide(_outcome_of(line))))
        if number == last_held[line.run]:
            del records[line.run], secrets[line.run]
    return plan


def _held(scored: Scored, policy: Policy) -> Iterator[tuple[int, Line]]:
    replay = Replay(policy, with_opinions=False)
    for number, (line, risk) in enumerate(scored):
        if replay.take(line, risk).is_read:
            yield number, line


def _about_stored(id: str, policy: Policy) -> Question:
    states = Review.objects.filter(action=UUID(id)).exclude(subgraph_state=None)
    state = states.values_list("subgraph_state", flat=True).first()
    return question_on(Action.objects.get(pk=id), policy, state)


def _call_in(line: Line) -> dict[str, object]:
    return questions.call_fields(line.agent, line.on_behalf_of, line.at, line.tool, line.args)


def _outcome_of(line: Line) -> dict[str, object]:
    """Never its verdict, which may have been given long afterwards."""
    ran = {"from": "tool", "tool": line.tool, "args": line.edited_args or line.args}
    if line.result is None:
        return ran | {"status": "proposed, with no result"}
    return ran | {"result": questions.as_data(line.result)}
