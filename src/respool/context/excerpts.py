"""The first step of compaction: an oversized tool result becomes its head, its tail and a blob's handle."""

from collections.abc import Sequence
from dataclasses import replace

from respool.context.tokens import TOOL_OUTPUT_BYTES, byte_size
from respool.history.entries import ToolResult, files, images, text_of
from respool.history.parts import Blob, Text

MAX_RESULT_BYTES = 40_000
MAX_STEP_BYTES = 160_000

_LEAST_BYTES = 100
_NOTE_BYTES = 100


def result_cap(room: int, calls: int) -> int:
    """The bytes that one result may take, in a step of `calls` calls and with `room` tokens for the history."""
    room_bytes = room * TOOL_OUTPUT_BYTES
    return min(MAX_RESULT_BYTES, room_bytes // 4, min(MAX_STEP_BYTES, room_bytes * 2 // 5) // calls)


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The highest cap under which `sizes` add up to `total`. Small ones stay whole, and large ones share the rest."""
    remaining = sorted(sizes, reverse=True)
    while remaining and remaining[-1] * len(remaining) <= total:
        total -= remaining.pop()
    return max(total, 0) // len(remaining) if remaining else max(sizes, default=0)


def text_bytes(result: ToolResult) -> int:
    return byte_size(text_of(result))


def excerpted(result: ToolResult, cap: int) -> ToolResult:
    """`result` with at most about `cap` bytes of text."""
    if text_bytes(result) <= max(cap, _LEAST_BYTES + _NOTE_BYTES):
        return result
    whole = result.whole or Blob.of(text_of(result).encode())
    data = whole.read()
    kept = max(cap - _NOTE_BYTES, _LEAST_BYTES)
    head = data[: kept * 2 // 3].decode(errors="ignore")
    tail = data[-(kept // 3) :].decode(errors="ignore")
    note = f"[… {max(whole.size - kept, 0)} bytes left out. All of it is kept under the handle {whole.handle}. …]"
    text = f"{head}\n{note}\n{tail}".replace("\0", "\ufffd")
    return replace(result, parts=(Text(text), *images(result), *files(result)), whole=whole)
