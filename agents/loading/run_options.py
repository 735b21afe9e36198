"""What a caller or the terminal's flags add to one run. It is stored, so every worker obeys it."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from agents.workflows.conversation_keys import ConversationKeys
from approvals.models import Run

if TYPE_CHECKING:  # the web process need not import LangGraph
    from agents.internals.graphs import Graph

_IDS = ("thread_id", "thread_ts", "run_id", "graph_id", "assistant_id")
_PREFIXES = ("__", "checkpoint_", "langgraph_", "hitl_")


@dataclass(frozen=True)
class RunOptions:
    workflow: str = ""  # a file to load in place of the agent that langgraph.json names
    interrupt_before: list[str] = field(default_factory=list)
    interrupt_after: list[str] = field(default_factory=list)
    interactive: bool = False
    keys: dict[str, Any] = field(default_factory=dict)  # fields of ConversationKeys
    stream: list[str] = field(default_factory=list)  # LangGraph's modes
    stream_subgraphs: bool = False
    recursion_limit: int = 0
    fork: str = ""  # the earlier checkpoint that it goes on from
    # These may hold secrets.
    tags: list[str] = field(default_factory=list, repr=False)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False)
    context: dict[str, Any] | None = field(default=None, repr=False)
    configurable: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, run: Run) -> "RunOptions":
        return cls(**run.options)

    def to_json(self) -> dict[str, Any]:
        """An empty context is kept: it says that the input is not to be searched for one."""
        stored = {name: value for name, value in asdict(self).items() if value}
        return stored if self.context is None else stored | {"context": self.context}

    def flags(self) -> dict[str, Any]:
        """What may go in the audit log, which is never erased."""
        return replace(self, tags=[], metadata={}, context=None, configurable={}).to_json()

    def including(self, later: "RunOptions") -> "RunOptions":
        return replace(
            self,
            workflow=later.workflow or self.workflow,
            interrupt_before=_union(self.interrupt_before, later.interrupt_before),
            interrupt_after=_union(self.interrupt_after, later.interrupt_after),
            interactive=self.interactive or later.interactive,
            keys=self.keys | later.keys,
            stream=_union(self.stream, later.stream),
            stream_subgraphs=self.stream_subgraphs or later.stream_subgraphs,
        )

    def override(self, keys: ConversationKeys) -> ConversationKeys:
        return replace(keys, **self.keys)

    def add_breakpoints(self, graph: "Graph") -> None:
        """Changes the graph, so pass a copy."""
        if self.interrupt_before and graph.interrupt_before_nodes != "*":
            before = [*graph.interrupt_before_nodes]
            graph.interrupt_before_nodes = _union(before, self.interrupt_before)
        if self.interrupt_after and graph.interrupt_after_nodes != "*":
            after = [*graph.interrupt_after_nodes]
            graph.interrupt_after_nodes = _union(after, self.interrupt_after)


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def is_reserved(key: str) -> bool:
    return key in _IDS or key.startswith(_PREFIXES)
