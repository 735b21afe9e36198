"""Decide what to send a graph next, from its live state and the decisions in the database."""

from typing import Any

from langgraph.types import Command, StateSnapshot

from agents.checkpoints.watch import CANNOT_PAUSE
from agents.pauses.asking_again import ask_again
from agents.pauses.breakpoints import find_breakpoints
from agents.pauses.desk import Desk, is_ours
from agents.pauses.snapshots import paused_nodes
from agents.pauses.state_edits import pending_update
from agents.runner.follow_ups import opening_input
from agents.runner.hosted_graph import HostedGraph
from agents.workflows.conversation import Conversation


class GraphChanged(Exception):
    pass


class Unanswerable(Exception):
    pass


def drive(hosted: HostedGraph) -> bool:
    """Returns True when the graph has finished, and False when it waits."""
    turn = hosted.turn
    if not turn.is_first and hosted.has_input(live := hosted.live_state()):
        _check_nodes_exist(hosted)
        must_wake, mid_step = True, turn.recovering
    else:
        hosted.invoke(opening_input(hosted))
        live = hosted.live_state()
        must_wake = mid_step = False

    desk, conversation = Desk(turn, hosted.saver), Conversation(hosted)
    while True:
        hosted.recorder.on_stop(live, paused_nodes(live))
        breakpoints = find_breakpoints(hosted, live)
        if conversation.is_over(live, breakpoints):
            return True
        # The turn that parked the run has already opened a review for each interrupt.
        may_ask = bool(breakpoints) or mid_step or not must_wake
        # Waking anything would also pass a breakpoint, even one in a parallel subgraph.
        if conversation.waits(live, breakpoints) or (may_ask and desk.ask_about(live, breakpoints)):
            return False
        update = pending_update(hosted, live)
        if update.refused:
            return False
        # After a crash an answer may be half delivered. Sent again, it would answer the next
        # question; so first let the graph catch up, then see what it still asks.
        resume = None if mid_step else desk.next_answer(live)
        message: Any
        if resume or update.values:
            message = Command(resume=resume, update=update.values)
        elif must_wake:
            message = None
        elif (message := conversation.next_round(live)) is None:
            return not live.tasks
        answered = next(iter(resume or ()), None)
        must_wake = mid_step = not _send(hosted, message, answered)
        before, live = live, hosted.live_state()
        if answered and not hosted.saver.watch.took_answer:
            _check_question_stayed(before, live, answered)


def _send(hosted: HostedGraph, message: Any, answered: str | None) -> bool:
    """False if a node failed on a person's answer, and its question is open again."""
    try:
        hosted.invoke(message)
    except Exception as error:
        if hosted.needs_event_loop_after(error):
            raise
        if ask_again(hosted, error, answered):
            return False
        raise
    return True


def _check_question_stayed(before: StateSnapshot, after: StateSnapshot, answered: str) -> None:
    """Without checkpoints a question gets a new id each time, so no answer would ever reach it."""
    asker = next(task for task in before.tasks if answered in (i.id for i in task.interrupts))
    known = {interrupt.id for interrupt in asker.interrupts}
    for task in (task for task in after.tasks if task.id == asker.id):
        if any(i.id not in known and not is_ours(i) for i in task.interrupts):
            raise Unanswerable(f"The answer could not reach its question. {CANNOT_PAUSE}")


def _check_nodes_exist(hosted: HostedGraph) -> None:
    """LangGraph would take a run paused at a node that is gone for a finished one."""
    last = hosted.recorder.last
    for node in last.next_nodes if last else ():
        if hosted.agent.lacks(node):
            raise GraphChanged(
                f"The run is paused at the node {node!r}, which the agent no longer has. "
                "Deploy a version with that node and retry, or cancel the run."
            )
