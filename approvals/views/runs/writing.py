"""The replies that a run's models are in the middle of."""

from collections import defaultdict

from approvals.core.policies import secret_names
from approvals.core.runs.streams import events_in
from approvals.models import Run, RunStatus, StreamBatch
from approvals.values.streamed_text import ChunkMask

LATEST_REPLIES = 5


def being_written(run: Run, steps: int) -> list[str]:
    """Since that many steps were stored."""
    if run.status == RunStatus.QUEUED:  # what is stored is of its turn before
        return []
    batches = StreamBatch.objects.filter(run=run, lease=run.lease, steps__gte=steps)
    stored = list(batches.order_by("first").values_list("events", "run__secret_count"))
    if not stored:
        return []
    run.secret_count = max(run.secret_count, stored[-1][1])
    mask = ChunkMask(run.secrets.copy(), secret_names(run.agent))
    chunks = [
        mask.add(event.data["message"])
        for lines, _ in stored
        for event in events_in(lines)
        if event.mode == "messages" and event.data["message"]["type"] == "AIMessageChunk"
    ]
    pieces = defaultdict(list)
    for chunk in (chunk for chunk in chunks if not chunk.held_pieces):
        pieces[chunk.message["id"]].append(_text_in(chunk.message["content"]))
    return [text for text in map("".join, pieces.values()) if text.strip()][-LATEST_REPLIES:]


def _text_in(content: object) -> str:
    if not isinstance(content, list):
        return str(content)
    blocks = ({"text": block} if isinstance(block, str) else block for block in content)
    return "".join(str(block.get("text", "")) for block in blocks)
