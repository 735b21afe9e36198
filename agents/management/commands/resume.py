from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from agents.loading.manifest import WORKFLOW_SUFFIXES, list_agents
from agents.loading.run_options import RunOptions
from agents.runtime.registry import LoadedAgent, load_agent
from agents.terminal.command import Job, Misuse, TerminalCommand
from agents.terminal.flags import options_from
from agents.terminal.runs import add_options, find_run
from agents.terminal.session import Update
from approvals.core.runs.control import retry_run
from approvals.models import Run, RunStatus, User


class Command(TerminalCommand):
    help = "Go on with a parked run in this terminal, or retry a failed one. Exits as `run` does."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("run", metavar="RUN", help="Its id, or the first 8 characters of it.")
        parser.add_argument(
            "--workflow", metavar="FILE", help="Where the run's workflow file is, if it has moved."
        )
        super().add_arguments(parser)

    def prepare(self, flags: dict[str, Any], user: User) -> Job:
        run = find_run(flags["run"])
        update = _update(run, flags["input"])
        workflow = _moved_workflow(run, flags["workflow"])
        agent = load_agent(run.agent, workflow or RunOptions.of(run).workflow)
        if run.status in (RunStatus.COMPLETED, RunStatus.CANCELLED):
            self.stderr.write(f"This run is already {run.status}.")
            return Job(run, agent)
        if workflow:
            _check_fits(run, agent, workflow)
        add_options(run, options_from(flags, agent, workflow), user)
        if run.status == RunStatus.FAILED:
            retry_run(run.pk, user)
        return Job(run, agent, update)


def _update(run: Run, state: Any) -> Update | None:
    if state is None:
        return None
    if not isinstance(state, dict):
        raise Misuse('--input takes a JSON object of state keys, such as {"urgent": true}.')
    step = run.steps.last()
    if run.status != RunStatus.WAITING or step is None:
        raise Misuse(f"--input needs a parked run, and this one is {run.status}.")
    return Update(state, step.checkpoint)


def _moved_workflow(run: Run, given: str | None) -> str:
    if given is None:
        return ""
    file, listed = Path(given.strip()).expanduser().resolve(), list_agents().get(run.agent)
    if file.suffix.casefold() not in WORKFLOW_SUFFIXES:
        raise Misuse(f"--workflow takes a .yaml file, not {given}.")
    if RunOptions.of(run).workflow or listed is None:
        return str(file)
    if listed.workflow is None:
        raise Misuse(f"--workflow does not apply: the agent {run.agent} is not a workflow.")
    return "" if listed.workflow == file else str(file)


def _check_fits(run: Run, agent: LoadedAgent, workflow: str) -> None:
    """Before anything is decided, since the wrong file would fail the run."""
    step = run.steps.last()
    paused_at = [*step.nodes, *step.next_nodes] if step else []
    for node in paused_at:
        if agent.lacks(node):
            raise Misuse(f"The run is paused at the node {node!r}, which {workflow} does not have.")
