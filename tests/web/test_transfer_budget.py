"""What a client receives to open a session of ten heavy turns, and to watch an eleventh."""

import asyncio
import json
import socket
import zlib

import pytest

from tests.scripted import Reply
from tests.support.native import Session, shell
from tests.support.server import TOKEN

BUDGET_BYTES = 4.9 * 1024
SENTENCE = "The checks passed, and the output shows nothing that needs a fix. "
COMMAND_BYTES, RESULT_BYTES, LIVE_RESULT_BYTES = 4096, 900_000, 1_100_000


class Wire:
    """A gzipped GET on a bare socket, so that headers and the framing of chunks are counted too."""

    def __init__(self, server, path):
        self.received = 0
        with socket.create_connection(("127.0.0.1", server.http.base_url.port), timeout=60) as connection:
            head = f"GET {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
            connection.sendall(f"{head}Accept-Encoding: gzip\r\n\r\n".encode())
            self._file = connection.makefile("rb")
        self._headers = dict(line.partition(b": ")[::2] for line in iter(self._line, b"\r\n"))

    def json(self):
        with self._file:
            return json.loads(zlib.decompress(self._read(int(self._headers[b"content-length"])), 31))

    def events_of_a_run(self):
        unzip, text = zlib.decompressobj(31), b""
        with self._file:
            while b"run.finished" not in text:
                text += unzip.decompress(self._read(int(self._line(), 16) + 2)[:-2])
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith(b"data: ")]

    def _line(self):
        self.received += len(line := self._file.readline())
        return line

    def _read(self, size):
        self.received += size
        return self._file.read(size)


def script_turn(provider, commands, result_bytes, **pace):
    """Output is random, so none of it could pass unnoticed, however it was compressed."""
    sizes = [COMMAND_BYTES] * commands + [result_bytes]
    provider.script(
        shell(*(f"base64 < /dev/urandom | head -c {size}" for size in sizes)), Reply(SENTENCE * 60, **pace)
    )
    return sizes


@pytest.mark.slow
def test_the_snapshot_and_a_live_turn_fit_the_budget_and_every_result_is_whole(
    serve, provider, folder, record_property, monkeypatch
):
    # No client receives the search index, and ten megabytes of random words would take it ten seconds.
    monkeypatch.setattr("respool.sessions.node.lifecycle.keep_indexed", lambda db: asyncio.sleep(0))
    server = serve(context_window=10_000_000)
    session = Session.create(server, folder, approval="auto")
    sizes = []
    for number in range(10):
        sizes += script_turn(provider, 5, RESULT_BYTES)
        assert session.say(f"Run the checks, round {number}")["status"] == "completed"

    snapshot = Wire(server, f"{session.path}/entries")
    page = snapshot.json()
    stream = Wire(server, f"{session.path}/events?after={page['cursor']}")
    sizes += script_turn(provider, 20, LIVE_RESULT_BYTES, chunk=4, delay=0.01)  # 100 tokens a second
    session.start("Run the checks once more")
    events = stream.events_of_a_run()

    record_property("received_bytes", (snapshot.received, stream.received))
    assert snapshot.received + stream.received <= BUDGET_BYTES, (snapshot.received, stream.received)
    assert [entry["text"] for entry in page["data"] if entry.get("stop") and entry["text"]] == [
        SENTENCE * 60
    ] * 10
    deltas = [event["text"] for event in events if event["type"] == "text.delta"]
    assert "".join(deltas) == SENTENCE * 60
    assert len(deltas) > 20
    assert [len(text) for _, text in session.results()] == sizes
