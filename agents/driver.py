"""Decide what to send a graph next, from its live state and the decisions in the database."""

from typing import Any

from langgraph.types import Command

from agents.invocation import HostedGraph
from agents.pauses.breakpoints import find_breakpoints
from agents.pauses.desk import Desk
from agents.pauses.snapshots import paused_nodes
from agents.state_updates import pending_update
from agents.workflows.conversation import Conversation


class GraphChanged(Exception):
    pass


def drive(hosted: HostedGraph) -> bool:
    """Returns True when the graph has finished, and False when it waits."""
    live = hosted.live_state()
    if hosted.has_input(live):
        _check_nodes_exist(hosted)
        must_wake, recovering = True, hosted.turn.recovering
    else:
        hosted.invoke(hosted.turn.run.input)
        live, must_wake, recovering = hosted.live_state(), False, False

    desk, conversation = Desk(hosted.turn), Conversation(hosted)
    while True:
        hosted.recorder.on_stop(live, paused_nodes(live))
        breakpoints = find_breakpoints(hosted.graph, live)
        if conversation.is_over(live, breakpoints):
            return True
        # Waking anything would also pass a breakpoint, even one in a parallel subgraph.
        if conversation.waits(live, breakpoints) or desk.ask_about(live, breakpoints):
            return False
        update = pending_update(hosted, live)
        if update.refused:
            return False
        # After a crash an answer may be half delivered. Sent again, it would answer the next
        # question; so first let the graph catch up, then see what it still asks.
        resume = None if recovering else desk.next_answer(live)
        if resume or update.values or must_wake:
            hosted.invoke(_command(resume, update.values))
        elif (again := conversation.next_round(live)) is not None:
            hosted.invoke(again)
        else:
            return not live.tasks
        live, must_wake, recovering = hosted.live_state(), False, False


def _command(resume: dict[str, Any] | None, update: dict[str, Any] | None) -> Command[Any] | None:
    return Command(resume=resume, update=update) if resume or update else None


def _check_nodes_exist(hosted: HostedGraph) -> None:
    """LangGraph would take a run paused at a node that is gone for a finished one."""
    last = hosted.recorder.last
    for node in last.next_nodes if last else ():
        if node not in hosted.agent.node_paths and not node.startswith("__"):
            raise GraphChanged(
                f"The run is paused at the node {node!r}, which the agent no longer has. "
                "Deploy a version with that node and retry, or cancel the run."
            )
