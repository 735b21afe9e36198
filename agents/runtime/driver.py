"""Decide what to send a graph next, from its live state and the decisions in the database."""

from typing import Any

from langgraph.types import Command, StateSnapshot

from agents.loading.run_options import RunOptions
from agents.runtime.follow_ups import opening_input
from agents.runtime.hosted_graph import HostedGraph
from agents.runtime.stops.asking_again import ask_again
from agents.runtime.stops.breakpoints import ask_about, find_breakpoints
from agents.runtime.stops.conversation import Conversation
from agents.runtime.stops.snapshots import paused_nodes
from agents.runtime.stops.state_edits import Update, pending_update
from agents.storage.history import delete_after


class GraphChanged(Exception):
    pass


def drive(hosted: HostedGraph) -> bool:
    """Returns True when the graph has finished, and False when it waits.

    No decision is ever sent. A woken node runs again, and finds each in the database.
    """
    turn, conversation, must_wake = hosted.turn, Conversation(hosted), False
    live: StateSnapshot | None = None
    needs_no_input = _go_back_for_fork(hosted)
    if _waits_only_in_nodes(hosted) and not conversation.is_held:
        _check_nodes_exist(hosted)
        must_wake = not _send(hosted, None, None)
    elif must_wake := needs_no_input or (
        not turn.is_first and hosted.has_input(live := hosted.live_state())
    ):
        _check_nodes_exist(hosted)
    else:
        live = None
        _check_it_began_here(hosted)
        hosted.invoke(opening_input(hosted))
    may_stop_at_end = conversation.is_held or hosted.graph.interrupt_after_nodes
    while may_stop_at_end or not hosted.recorder.ending:
        live = live or hosted.live_state()
        hosted.recorder.on_stop(live, paused_nodes(live))
        breakpoints = find_breakpoints(hosted, live)
        if conversation.is_over(live, breakpoints):
            return True
        may_ask = bool(breakpoints) or not must_wake
        # Waking anything would also pass a breakpoint, even one in a parallel subgraph.
        if conversation.waits(live, breakpoints) or (
            may_ask and ask_about(turn, hosted.saver, live, breakpoints)
        ):
            return False
        # Elsewhere, an edit that comes during the turn makes its node wait for the next.
        may_be_edited = turn.found.state_edits or breakpoints or conversation.is_held
        update = pending_update(hosted, live, breakpoints) if may_be_edited else Update()
        if update.refused:
            return False
        if update.rerouted:  # perhaps to another breakpoint
            live, must_wake = None, True
            continue
        message: Any = Command(update=update.values) if update.values else None
        if not (message or must_wake) and (message := conversation.next_round(live)) is None:
            return not live.tasks
        must_wake, live = not _send(hosted, message, live), None
    return True


def _go_back_for_fork(hosted: HostedGraph) -> bool:
    """A thread has one line of checkpoints. Returns whether this is a fork without input."""
    turn, saver = hosted.turn, hosted.saver
    if not (fork := RunOptions.of(turn.run).fork):
        return False
    if hosted.recorder.last is None and not hosted.has_input(hosted.live_state()):
        with turn.fence(), saver.database.transaction(saver.thread) as session:
            delete_after(session, saver.thread, fork)
    return turn.run.input is None


def _waits_only_in_nodes(hosted: HostedGraph) -> bool:
    """Then there is nothing to look at before waking it, as with most approvals."""
    graph, found = hosted.graph, hosted.turn.found
    may_stop = graph.interrupt_before_nodes or graph.interrupt_after_nodes or found.breakpoints
    return hosted.turn.was_parked and not (may_stop or found.state_edits)


def _send(hosted: HostedGraph, message: Any, live: StateSnapshot | None) -> bool:
    """False if a node failed on a person's decision, and its review is open again."""
    try:
        hosted.invoke(message)
    except Exception as error:
        if hosted.needs_event_loop_after(error) or not ask_again(hosted, error, live):
            raise
        return False
    return True


def _check_it_began_here(hosted: HostedGraph) -> None:
    """Or its input would run a second time."""
    run = hosted.turn.run
    may_have_begun = not hosted.turn.is_first or run.input is None
    if may_have_begun and run.attached:
        raise GraphChanged("The run began on another server, and its agent now runs here.")


def _check_nodes_exist(hosted: HostedGraph) -> None:
    """LangGraph would take a run paused at a node that is gone for a finished one."""
    last = hosted.recorder.last
    for node in last.next_nodes if last else ():
        if hosted.agent.lacks(node):
            raise GraphChanged(
                f"The run is paused at the node {node!r}, which the agent no longer has. "
                "Deploy a version with that node and retry, or cancel the run."
            )
