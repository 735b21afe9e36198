import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from approvals.core import policies
from approvals.insights.backtest import stored, wording
from approvals.insights.backtest.comparison import Comparison, Outcome, Report, replay_both
from approvals.insights.backtest.export import note_on_pruned
from approvals.insights.backtest.history import BadHistory, Line, read_history, write_line
from approvals.insights.learning.model import RiskModel
from approvals.insights.learning.training import TooLittleHistory, examples_in, train
from approvals.management.policy_files import read_policy
from approvals.values.money import Money
from approvals.values.text import spell_out


class Command(BaseCommand):
    help = "Replay the stored history, or a history file, and show what a policy would have done."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", nargs="?", type=Path, metavar="FILE", help="Default: the stored actions.")
        add("--policy", type=Path, metavar="FILE", help="Compare it with the policy in force.")
        add("--learn-from", type=Path, metavar="FILE", help="Train learned risk on this history.")
        add("--scores", type=Path, metavar="OUT", help="Write each action's tier and risk here.")
        add("--json", action="store_true", help="Print the report as JSON.")

    def handle(self, **options: Any) -> None:
        file, tried, lessons, scores = map(options.get, ("file", "policy", "learn_from", "scores"))
        if scores:
            _check_writable(scores, [path for path in (file, tried, lessons) if path])
        before = policies.active_policy()
        after = read_policy(tried) if tried else before
        model = _learn(lessons) if lessons else None
        if file:
            outcomes = replay_both(stored.with_risk(_read(file), model), before, after)
        else:
            outcomes = stored.replay_stored(before, after, model)
            if note := note_on_pruned():
                self.stderr.write(note)
        if scores:
            outcomes = _written_to(scores, outcomes, with_risk=model is not None)
        comparison = Comparison(after, stored.seconds_to_decide())
        for outcome in outcomes:
            comparison.add(outcome)
        report = comparison.report()
        if options["json"]:
            self.stdout.write(report.model_dump_json(indent=2, ensure_ascii=True))
        else:
            for line in _in_words(report, compared=tried is not None):
                self.stdout.write(spell_out(line) or "\n")


def _read(path: Path) -> Iterator[Line]:
    try:
        with path.open("rb") as file:
            yield from read_history(file)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None
    except BadHistory as bad:
        causes = "\n".join(map(spell_out, str(bad).split("\n")))
        raise CommandError(f"{path} is not a valid history.\n{causes}") from None


def _learn(path: Path) -> RiskModel:
    try:
        return train(examples_in(_read(path)))
    except TooLittleHistory as shortage:
        raise CommandError(f"{path} has too little to learn from. {shortage}") from None


def _check_writable(out: Path, inputs: list[Path]) -> None:
    if out.is_file() and any(path.is_file() and out.samefile(path) for path in inputs):
        raise CommandError(f"--scores would overwrite {out}, which is an input.")
    if out.is_dir() or not out.parent.is_dir():
        raise CommandError(f"--scores needs a file in a folder that exists, not {out}.")


def _written_to(out: Path, outcomes: Iterator[Outcome], *, with_risk: bool) -> Iterator[Outcome]:
    """OUT is touched only once every line has been read."""
    with TemporaryFile() as pending:
        for outcome in outcomes:
            line = outcome.line
            fields: dict[str, Any] = {
                "run": line.run,
                "tool": line.tool,
                "tier": outcome.after.tier,
            }
            if with_risk:
                fields["learned_risk"] = outcome.learned_risk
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
    yield from ("", "What this cannot tell you")
    yield from (f"- {unknown}" for unknown in wording.unknowns(report))
