"""Clients that stall, flood or send what is costly to read. Everyone else is served meanwhile."""

import json
import socket
import sys
import time
import tracemalloc
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from respool import text
from respool.server.http import capacity, connections, guard, json_io
from tests.support.helpers import eventually
from tests.support.native import error_of
from tests.support.server import TOKEN, ProcessServer

BODY_BYTES = 100_000


@pytest.fixture
def dial():
    """Opens a connection and sends its first bytes."""
    with ExitStack() as stack:

        def open_one(server, first=b""):
            address = "127.0.0.1", urlsplit(server.url).port
            line = stack.enter_context(socket.create_connection(address, timeout=10))
            line.sendall(first)
            return line

        yield open_one


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in {
        "PATIENCE_SECONDS": 0.5,
        "UNREAD_SECONDS": 0.2,
        "CHECK_EVERY_SECONDS": 0.05,
    }.items():
        monkeypatch.setattr(connections, name, seconds)


@pytest.fixture
def small(serve, monkeypatch):
    """A server with room for four bodies of `BODY_BYTES`."""
    monkeypatch.setattr(capacity, "MIN_BODY_BYTES", 0)
    return serve(max_body_bytes=BODY_BYTES)


def head(size, path="/v1/responses", token=TOKEN, method="POST"):
    lines = [f"{method} {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Authorization: Bearer {token}", f"Content-Length: {size}", "", ""]).encode()


def rest_of(line):
    """All that comes until the server closes the connection."""
    received = b""
    with suppress(ConnectionResetError):
        while piece := line.recv(2**16):
            received += piece
    return received


def key_of(server):
    return server.do("/api/keys", name="k")["secret"]


def under_way(server):
    lines = server.http.get("/metrics").text.splitlines()
    return next(float(each.split()[1]) for each in lines if each.startswith("respool_requests_under_way")) - 1


def websocket(server):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return connect(
        f"ws{server.url[4:]}/v1/responses", additional_headers=headers, proxy=None, close_timeout=0
    )


def test_what_stalls_is_closed(impatient, serve, dial):
    server = serve()
    silent, in_headers = dial(server), dial(server, head(10)[:-10])
    in_body, signing_in = dial(server, head(2**26) + b"{"), dial(server, head(10, "/web/sign-in", "none"))
    refused = dial(server, head(10, token="wrong"))
    assert b" 401 " in refused.recv(2**16)
    refused.sendall(b"{")
    with websocket(server) as in_message:
        in_message.socket.sendall(b"\x81\xff" + (2**20).to_bytes(8) + bytes(2**17))
        with pytest.raises(ConnectionClosed):
            in_message.recv(10)
    assert (rest_of(silent), rest_of(in_headers)) == (b"", b"")
    assert b"request_timeout" in rest_of(in_body) and b"request_timeout" in rest_of(signing_in)
    rest_of(refused)


@pytest.mark.parametrize(("piece", "status"), [(1000, b" 200 "), (1, b" 408 ")])
def test_an_upload_may_be_slow_but_may_not_trickle(impatient, serve, dial, piece, status):
    line = dial(serve(), head(2 + 10 * piece, "/api/sessions") + b"{}")
    with suppress(ConnectionError):
        for _ in range(10):
            time.sleep(0.08)
            line.sendall(b" " * piece)
    assert status in line.recv(2**16)


def test_a_reply_that_nobody_reads_is_given_up(impatient, serve, dial):
    server = serve()
    file = server.sdk.files.create(file=("a", bytes(2**24)), purpose="user_data")
    line = dial(server, head(0, f"/v1/files/{file.id}/content", method="GET"))
    assert b" 200 " in line.recv(100)
    eventually(lambda: under_way(server) == 0)
    assert len(rest_of(line)) < 2**24


def test_a_body_takes_room_only_as_it_arrives_and_one_caller_cannot_take_all(small, dial):
    key, large = key_of(small), {"input": "a" * (BODY_BYTES // 2)}
    lines = [dial(small, head(BODY_BYTES, token=key)) for _ in range(8)]
    eventually(lambda: under_way(small) == 8)
    assert small.post({"Authorization": f"Bearer {key}"}, **large).status_code == 200
    for line in lines:
        line.sendall(b" " * (BODY_BYTES - 1))
    eventually(lambda: under_way(small) == 3)
    assert error_of(small.post({"Authorization": f"Bearer {key}"}, **large)) == (429, "overloaded")
    assert small.post(**large).status_code == 200


def test_a_websockets_messages_take_room_until_they_are_answered(small):
    request = json.dumps({"type": "response.create", "input": 1}).ljust(BODY_BYTES)
    with ExitStack() as stack:
        sockets = [stack.enter_context(websocket(small)) for _ in range(4)]
        for _ in range(5):
            sockets[0].send(request)
            assert json.loads(sockets[0].recv(10))["status"] == 400
        for each in sockets:
            each.socket.sendall(b"\x81\xff" + BODY_BYTES.to_bytes(8) + bytes(BODY_BYTES - 100))
        eventually(lambda: under_way(small) == 3)


def test_one_caller_cannot_take_every_request_and_a_revoked_key_loses_its_own(serve, dial, monkeypatch):
    monkeypatch.setattr(guard, "RECHECK_SECONDS", 0)
    server = serve(max_requests=8)
    key = key_of(server)
    lines = [dial(server, head(10, token=key)) for _ in range(6)]
    eventually(lambda: under_way(server) == 6)
    assert b" 429 " in dial(server, head(10, token=key)).recv(2**16)
    assert server.http.delete("/api/keys/k").status_code == 200
    lines[0].sendall(b"{")
    assert b" 401 " in lines[0].recv(2**16)


@pytest.mark.parametrize("first", [b"", head(10, "/web/sign-in", "none")], ids=["idle", "signing in"])
def test_callers_without_a_key_make_way(serve, dial, first):
    server = serve(max_requests=2)
    honest = dial(server, head(2, "/api/sessions"))
    eventually(lambda: under_way(server) == 1)
    lines = [dial(server, first) for _ in range(100)]
    assert rest_of(lines[0]) == b""
    server.ask("Still there?")
    assert server.http.post("/web/sign-in", json={"token": TOKEN}).status_code == 200
    honest.sendall(b"{}")
    assert b" 200 " in honest.recv(2**16)


@pytest.mark.parametrize(
    ("request_bytes", "reason"),
    [
        (b"GET / HTTP/1.1\r\nA: " + b"a" * (2**20 - 18), b"1048576 bytes"),
        (b"GET / HTTP/1.1\r\n" + b"A: a\r\n" * 202, b"200 headers"),
        (head(0, "/api/sessions?" + "a&" * 200, method="GET"), b"200 fields"),
        (head(0, "/health", method="GET") * 20, b"16 requests"),
    ],
    ids=["bytes", "headers", "query", "pipeline"],
)
def test_a_requests_head_has_limits(server, dial, request_bytes, reason):
    assert reason in rest_of(dial(server, request_bytes))


def test_millions_of_values_are_refused_before_they_are_parsed(server):
    body = b'{"input":[' + b"{}," * 2_000_000 + b"{}]}"
    server.ask("What is imported on first use does not count.")
    tracemalloc.start()
    try:
        reply = server.http.post("/v1/responses", content=body, headers={"Content-Type": "application/json"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (*error_of(reply), peak < 5 * len(body)) == (413, "request_too_large", True)


@pytest.mark.parametrize("slice_size", [12, 2**16])
def test_only_what_is_outside_strings_counts_and_only_wide_strings_are_limited(
    server, monkeypatch, slice_size
):
    monkeypatch.setattr(text, "SLICE", slice_size)
    monkeypatch.setattr(json_io, "MAX_CONTAINERS", 10)
    monkeypatch.setattr(json_io, "MAX_NON_ASCII_BYTES", 100)
    said = '\\"{[\\\\u"{' * 50 + "\\"
    assert server.post(input=said, instructions="é" * 10).status_code == 200
    assert error_of(server.post(input=said, client_metadata=[[]] * 10)) == (413, "request_too_large")
    assert error_of(server.post(input=said + "é")) == (413, "request_too_large")


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/chat/completions", "/v1/messages"])
def test_a_messages_text_has_a_limit(server, monkeypatch, path):
    monkeypatch.setattr(json_io, "MAX_TEXT_CHARACTERS", 10)
    field = "input" if path == "/v1/responses" else "messages"
    for count, status in (2, 200), (3, 413):
        message = {"role": "user", "content": [{"type": "text", "text": "words"}] * count}
        assert server.http.post(path, json={field: [message], "max_tokens": 100}).status_code == status


@pytest.mark.parametrize("hard", [300, 2000])
def test_the_limit_on_open_files_is_raised_or_429_comes_first(tmp_path, provider, dial, hard):
    limited = (
        "sh",
        "-c",
        f'ulimit -Sn 256 && ulimit -Hn {hard} && exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "respool",
    )
    flags = "--upstream", provider.url, "--model", "scripted"
    limits = {"RESPOOL_MAX_REQUESTS": "600", "RESPOOL_MAX_RUNS": "10"}
    with ProcessServer(tmp_path / "data", *flags, program=limited, **limits) as server:
        for _ in range(320):
            dial(server, head(10))
        if hard == 300:
            assert error_of(server.post(input="One more.")) == (429, "overloaded")
            eventually(lambda: "Answering 429" in server.log)
        else:
            server.ask("One more.")
        assert ("Only 300 files may be open" in server.log) == (hard == 300)
