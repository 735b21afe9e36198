from pathlib import Path
from typing import Any

from django.core.management import CommandParser
from django.db import transaction

from agents.loading.manifest import WORKFLOW_SUFFIXES, find_agent, list_agents, name_for_workflow
from agents.runtime.registry import load_agent
from agents.terminal.command import Job, Misuse, TerminalCommand
from agents.terminal.flags import options_from
from agents.terminal.runs import add_options
from approvals.core.runs.control import start_run
from approvals.models import User


class Command(TerminalCommand):
    help = (
        "Run an agent or a workflow file in this terminal. "
        "Exits with 0 if it completes, 1 if it fails or is aborted, and 3 if it is left parked."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "agent",
            metavar="AGENT|FILE",
            type=str.strip,
            help="A name in langgraph.json, or a .yaml file.",
        )
        super().add_arguments(parser)

    def prepare(self, flags: dict[str, Any], user: User) -> Job:
        name, workflow = _name_and_file(flags["agent"])
        agent = load_agent(name, workflow)
        options = options_from(flags, agent, workflow)
        input = {} if flags["input"] is None else flags["input"]
        agent.check_input(input)
        with transaction.atomic():
            run = start_run(name, input, user)
            add_options(run, options, user)
        return Job(run, agent)


def _name_and_file(given: str) -> tuple[str, str]:
    """No file for an agent in `langgraph.json`: each worker finds it by its own copy of that."""
    agents = list_agents()
    if given not in agents and given.partition(":")[0].endswith(".py"):
        raise Misuse("List a Python graph in langgraph.json, and run it by its name there.")
    if given in agents or not given.casefold().endswith(WORKFLOW_SUFFIXES):
        return find_agent(given).name, ""
    file = Path(given).expanduser().resolve()
    name = name_for_workflow(file)
    return name, "" if name in agents else str(file)
