import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click
from django.core.management import BaseCommand, CommandError, CommandParser

from approvals.core import policies
from approvals.insights.backtest import stored, wording
from approvals.insights.backtest.comparison import Comparison, Outcome, Report, replay_both
from approvals.insights.backtest.export import note_on_pruned
from approvals.insights.backtest.history import BadHistory, Line, read_history, write_line
from approvals.insights.learning.model import RiskModel
from approvals.insights.learning.training import TooLittleHistory, examples_in, train
from approvals.insights.second_opinion.backtesting import (
    BlindVerdicts,
    Plan,
    Scored,
    plan_for_file,
    plan_for_stored,
)
from approvals.management.policy_files import read_policy
from approvals.policy.document import Policy
from approvals.values.money import Money
from approvals.values.text import counted, spell_out


class Command(BaseCommand):
    help = "Replay the stored history, or a history file, and show what a policy would have done."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", nargs="?", type=Path, metavar="FILE", help="Default: the stored actions.")
        add("--policy", type=Path, metavar="FILE", help="Compare it with the policy in force.")
        add("--learn-from", type=Path, metavar="FILE", help="Train learned risk on this history.")
        add("--second-opinion", action="store_true", help="Ask for one on each held action.")
        add("--scores", type=Path, metavar="OUT", help="Write each action's tier and risk here.")
        add("--json", action="store_true", help="Print the report as JSON.")

    def handle(self, **options: Any) -> None:
        file, tried, lessons, scores = map(options.get, ("file", "policy", "learn_from", "scores"))
        if scores:
            _check_writable(scores, [path for path in (file, tried, lessons) if path])
        before = policies.active_policy()
        after = read_policy(tried) if tried else before
        model = _learn(lessons, after) if lessons else None
        scored = partial(_scored, file, model, before, after)
        if not file and (note := note_on_pruned()):
            self.stderr.write(note)
        plan = self._ask(file, after, scored) if options["second_opinion"] else None
        outcomes = replay_both(scored(plan), before, after)
        if scores:
            extras = {"learned_risk": model, "second_opinion": plan}
            outcomes = _written_to(scores, outcomes, [name for name in extras if extras[name]])
        comparison, unled = Comparison(after, stored.seconds_to_decide()), BlindVerdicts(after)
        for outcome in outcomes:
            comparison.add(outcome)
            if plan:
                unled.add(outcome)
        report = comparison.report()
        report.notes += plan.notes() if plan else ()
        report.second_opinion = list(unled.in_words())
        if options["json"]:
            self.stdout.write(report.model_dump_json(indent=2, ensure_ascii=True))
        else:
            for line in _in_words(report, compared=tried is not None):
                self.stdout.write(spell_out(line) or "\n")

    def _ask(self, file: Path | None, policy: Policy, scored: Callable[[], Scored]) -> Plan:
        if not (model := policy.second_opinion.model):
            raise CommandError("--second-opinion needs a policy that sets second_opinion.model.")
        if file and file.exists() and not file.is_file():
            raise CommandError(f"--second-opinion reads {file} more than once, so give it a file.")
        plan = (
            plan_for_file(scored(), _read(file), policy)
            if file
            else plan_for_stored(scored(), policy)
        )
        size = sum(len(each.system) + len(each.user) for each in plan.questions.values())
        calls = counted(len(plan.questions), "call")
        tell = partial(click.echo, file=self.stderr._out)
        tell(
            f"{counted(plan.held, 'action')} would be held. "
            f"Making {calls} to {spell_out(model)}, with {size:,} characters in all."
        )
        if plan.questions:
            bar = {"length": len(plan.questions), "show_pos": True, "file": self.stderr._out}
            with click.progressbar(plan.ask_all(), label="Asking", **bar) as endings:
                failed = sum(ending.p_wrong is None for ending in endings)
            tell(f"{counted(plan.tokens, 'token')} used, and {counted(failed, 'call')} failed.")
        return plan


def _scored(
    file: Path | None,
    model: RiskModel | None,
    before: Policy,
    after: Policy,
    plan: Plan | None = None,
) -> Scored:
    if file is None:
        return stored.scored_history(before, after, model)
    lines = _read(file)
    if plan:
        lines = (plan.answers.given_to(x, plan.subjects.get(n, "")) for n, x in enumerate(lines))
    return stored.with_risk(lines, model, after)


def _read(path: Path) -> Iterator[Line]:
    try:
        with path.open("rb") as file:
            yield from read_history(file)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None
    except BadHistory as bad:
        causes = "\n".join(map(spell_out, str(bad).split("\n")))
        raise CommandError(f"{path} is not a valid history.\n{causes}") from None


def _learn(path: Path, policy: Policy) -> RiskModel:
    try:
        return train(examples_in(_read(path), lambda line: line.opinion_under(policy)))
    except TooLittleHistory as shortage:
        raise CommandError(f"{path} has too little to learn from. {shortage}") from None


def _check_writable(out: Path, inputs: list[Path]) -> None:
    if out.is_file() and any(path.is_file() and out.samefile(path) for path in inputs):
        raise CommandError(f"--scores would overwrite {out}, which is an input.")
    if out.is_dir() or not out.parent.is_dir():
        raise CommandError(f"--scores needs a file in a folder that exists, not {out}.")


def _written_to(out: Path, outcomes: Iterator[Outcome], extras: list[str]) -> Iterator[Outcome]:
    """OUT is touched only once every line has been read."""
    with TemporaryFile() as pending:
        for outcome in outcomes:
            fields = {
                "run": outcome.line.run,
                "tool": outcome.line.tool,
                "tier": outcome.after.tier,
            }
            fields |= {name: getattr(outcome, name) for name in extras}
            pending.write(f"{write_line(fields)}\n".encode())
            yield outcome
        pending.seek(0)
        try:
            with out.open("wb") as file:
                shutil.copyfileobj(pending, file)
        except OSError as error:
            raise CommandError(f"{out} cannot be written: {error.strerror}.") from None


def _in_words(report: Report, *, compared: bool) -> Iterator[str]:
    if not report.actions:
        yield wording.NO_HISTORY
        return
    yield wording.headline(report, compared=compared)
    for miss in report.misses:
        cost = f", {Money(miss.cost, report.after.currency)}" if miss.cost else ""
        finding = ("incident" if miss.incident else "rejected") + (
            miss.reason and f": {miss.reason}"
        )
        yield f"  Action {miss.number}, run {miss.run}: {miss.tool}{cost} ({finding})"
    yield from ("", wording.scope(report, compared=compared), "")
    for name, before, after in [("", "In force", "Tried"), *wording.rows(report)]:
        yield f"{name:36}{before:>16}" + (f"{after:>16}" if compared else "")
    if report.tools:
        yield from ("", "Reviews by tool")
    for tool in report.tools:
        yield f"{tool.tool:36}{tool.reviews_before:>16,}{tool.reviews_after:>16,}"
    if report.second_opinion:
        yield from ("", "The second opinion", *(f"- {said}" for said in report.second_opinion))
    yield from ("", "What this cannot tell you")
    yield from (f"- {unknown}" for unknown in wording.unknowns(report))
