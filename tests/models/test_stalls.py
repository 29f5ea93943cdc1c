"""Keep-alives, and replies that are not streamed, get longer than silence does, but not for ever."""

import time
from types import SimpleNamespace

import orjson
import pytest

from respool.models import stalls
from respool.models.errors import Fault, ModelError
from tests.scripted import Raw, Reply
from tests.scripted.script import Pings

pytestmark = pytest.mark.anyio

SSE, JSON = "text/event-stream", "application/json"
PING = {"type": "ping"}
WORD = {"choices": [{"delta": {"content": " "}}]}
THINKS = {"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}}


class Frames(list):
    read = list.append

    def end(self, *, saw_done):
        pass


@pytest.fixture
def call(new_transport, provider, monkeypatch):
    """Keep-alives are timed by a clock that runs ten times as fast, so that a busy machine is no silent provider."""
    monkeypatch.setattr(stalls, "time", SimpleNamespace(monotonic=lambda: 10 * time.monotonic()))

    async def call(step, stall_seconds=1.5, *, may_stall=False):
        provider.script(step)
        transport, frames = new_transport(stall_seconds), Frames()
        body = orjson.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]})
        response = await transport.post(f"{provider.url}/chat/completions", {}, body, may_stall=may_stall)
        await transport.read(response, frames)
        return frames

    return call


@pytest.mark.parametrize(
    ("frames", "content_type", "seconds"),
    [
        ([Pings(b": PROCESSING\n\n")], SSE, 6),
        ([WORD, Pings(PING)], SSE, 6),
        ([Pings({"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]})], SSE, 6),
        ([Pings({"type": "response.output_text.delta", "item_id": "msg_1", "delta": ""})], SSE, 6),
        ([Pings(b"\n")], JSON, 6),
        ([Pings({"type": "response.in_progress"})], JSON, 6),
        ([THINKS, Pings(PING)], SSE, 18),
    ],
)
async def test_keep_alives_alone_end_in_a_stall(call, frames, content_type, seconds):
    with pytest.raises(ModelError, match=f"nothing but keep-alives for {seconds} seconds") as raised:
        await call(Raw([*frames[:-1], Pings(frames[-1].frame, seconds=5)], content_type))
    assert (raised.value.fault, raised.value.provider_status) == (Fault.CUT_OFF, 504)


@pytest.mark.parametrize(
    "frames",
    [
        [Pings(WORD, seconds=0.7)],
        [THINKS, Pings(PING, seconds=0.7)],
        [{"type": "response.output_item.added", "item": {"type": "reasoning"}}, Pings(b":\n", seconds=0.7)],
    ],
)
async def test_a_model_that_writes_or_reasons_for_longer_is_left_alone(call, frames):
    assert (await call(Raw([*frames, {"type": "last"}])))[-1] == {"type": "last"}


async def test_a_reply_that_is_not_streamed_has_a_limit_of_its_own(call):
    with pytest.raises(ModelError, match=r"sent nothing for 0\.6 seconds") as raised:
        await call(Reply(stall_after=0), 0.15, may_stall=True)
    assert (raised.value.fault, raised.value.provider_status) == (Fault.CUT_OFF, 504)
