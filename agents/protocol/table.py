"""Every route, and the reasons for those that this site refuses."""

from functools import partial

from agents.protocol import assistants, runs, states, threads
from agents.protocol.routing import Call, Routes
from approvals.core.errors import Unsupported

_NO_STORE = "The store has no routes here. A graph reaches it through `runtime.store`."
_AUDITED = "Threads and runs are part of the audit trail. `hitl prune` removes their content."
_REFUSED = {
    ("*", "/store{_:path}"): _NO_STORE,
    ("*", "{_:path}/crons{__:path}"): "This site has no crons. Start runs from your own scheduler.",
    ("*", "/threads/{_}/state"): (
        "A state update could skip or repeat a reviewed action. A reviewer can edit the state on "
        "the page of an open review."
    ),
    ("POST", "/threads/{_}/copy"): "A copy of a thread could repeat a reviewed action.",
    ("DELETE", "/threads/{_:path}"): _AUDITED,
    ("POST", "/threads/prune"): _AUDITED,
    ("*", "/threads/{_}/stream{__:path}"): "A thread has no stream here. Stream or join its runs.",
    ("*", "/threads/{_}/commands"): "This site has no commands route. Use `runs.stream`.",
    ("POST", "/runs/batch"): "This site takes no batches. Create each run by itself.",
    ("POST", "/runs/cancel"): "Cancel each run by its id.",
    ("*", "/assistants{_:path}"): (
        "Assistants are the agents in langgraph.json. They can be searched and read, with their "
        "schemas, and nothing else."
    ),
}


def _refuse(reason: str, call: Call, **_: str) -> None:
    raise Unsupported(reason)


SUPPORTED = Routes(assistants.routes, threads.routes, states.routes, runs.routes)
routes = Routes(SUPPORTED)
for (method, path), reason in _REFUSED.items():
    routes(method, path)(partial(_refuse, reason))
