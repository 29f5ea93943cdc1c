"""A provider whose connection breaks or stalls at any byte of its reply, the headers included."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.faults.effort import EFFORT
from tests.faults.story import WIRES
from tests.scripted import Call, Reply
from tests.support.compacting import refusals
from tests.support.helpers import WEATHER

WHOLE = Reply("Über Oslo ☂.", [Call("weather", {"city": "Tromsø"})], reasoning="Hm.", chunk=8)


class Cutter:
    """A proxy that passes on `budget` more bytes from the provider, and then hangs up or, if it `stalls`, waits."""

    def __init__(self, provider):
        self.budget, self.stalls, self.passed = None, False, 0
        self._target = ("127.0.0.1", urlsplit(provider.url).port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/v1"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                far = socket.create_connection(self._target)
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(near, far), daemon=True).start()

    def _requests(self, near, far):
        with near, far, suppress(OSError):
            while data := near.recv(2**16):
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _replies(self, near, far):
        with suppress(OSError):
            while data := far.recv(2**16):
                kept = data if self.budget is None else data[: self.budget - self.passed]
                self.passed += len(kept)
                near.sendall(kept)
                if kept != data:
                    return None if self.stalls else near.shutdown(socket.SHUT_RDWR)
        return None


@pytest.fixture
def cutter(provider):
    with (cutter := Cutter(provider)).listener:
        yield cutter


@pytest.mark.slow
@pytest.mark.timeout(120 * EFFORT)
@pytest.mark.parametrize("stalls", [False, True], ids=["breaks", "stalls"])
@pytest.mark.parametrize("wire", WIRES)
def test_an_answer_is_whole_or_has_failed_and_the_chain_goes_on(serve, provider, cutter, wire, stalls):
    server = serve(
        upstream=cutter.url, wire=wire, context_window=100_000, stall_seconds=1.5 if stalls else 300
    )
    first = server.ask("first")
    provider.respond, cutter.passed = lambda request: WHOLE, 0
    server.ask("whole", first, tools=[WEATHER])
    size, failures = cutter.passed, 0
    for budget in range(0, size, max(size // ((3 if stalls else 50) * EFFORT), 1)):
        cutter.budget, cutter.stalls, cutter.passed = budget, stalls, 0
        answer = server.ask("cut", first, tools=[WEATHER], stream=budget % 2 == 0)
        if answer["status"] == "completed":
            assert (answer.text, answer.calls[0]["arguments"]) == (WHOLE.text, WHOLE.calls[0].argument_text)
        else:
            assert (answer["status"], "provider" in answer["error"]["message"]) == ("failed", True)
            assert not any(call["status"] == "completed" for call in answer.calls)
            failures += 1
    cutter.budget = None
    assert server.ask("last", first, tools=[WEATHER])["status"] == "completed"
    assert (failures > 2, provider.requests[-1].text, refusals(provider)) == (True, "first\nok\nlast", [])
