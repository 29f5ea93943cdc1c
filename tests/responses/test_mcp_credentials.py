"""An `mcp` tool's own `authorization` and `headers`."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest

from respool.store.db.packing import unpack
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import error_of

TOKENS = {"Bearer dummy-of-operator": "operator", "Bearer dummy-of-ann": "ann", "Bearer dummy-of-bob": "bob"}


class Tracker(BaseHTTPRequestHandler):
    """An MCP server that has other tools for each user, and is careless enough to repeat their token."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        token, method = self.headers["authorization"], message["method"]
        self.server.heard.append((method, self.headers))
        if token not in TOKENS:
            return self.answer(401)
        if "id" not in message:
            return self.answer(202)
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("me", f"of_{TOKENS[token]}")]
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tracker", "version": "1"}}
        results = {
            "initialize": about | {"protocolVersion": "2025-06-18"},
            "tools/list": {"tools": tools},
            "tools/call": {"content": [{"type": "text", "text": f"{TOKENS[token]} by {token.split()[1]}"}]},
        }
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        outcome = {"result": results[method]} if method in results else unknown
        session = {"mcp-session-id": uuid4().hex} if method == "initialize" else {}
        self.server.sessions.update(session.values())
        return self.answer(200, json.dumps({"jsonrpc": "2.0", "id": message["id"]} | outcome), session)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["mcp-session-id"])
        self.answer(200)

    def do_GET(self):
        self.answer(405)

    def answer(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def tracker():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tracker) as server:
        server.heard, server.sessions = [], set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(serve, tracker, provider, monkeypatch):
    def respond(request):
        is_asked = request.messages[-1]["role"] == "user"
        return Reply(calls=[Call("open__me")] * 2) if is_asked else Reply("Done.")

    provider.respond = respond
    monkeypatch.setenv("FOR_TRACKER", "dummy-of-operator")
    closed = {
        "url": f"http://127.0.0.1:{tracker.server_port}/mcp",
        "token_env": "FOR_TRACKER",
        "header_env": {"X-Key": "FOR_TRACKER"},
        "headers": {"X-Role": "operator"},
    }
    return serve(mcp={"closed": closed, "open": closed | {"allow_request_headers": True}})


def tool(label="open", **fields):
    return {"type": "mcp", "server_label": label, "require_approval": "never"} | fields


def test_a_background_response_with_credentials_cannot_be_resumed(server, provider):
    provider.script(Reply("Once", stall_after=0))
    made = server.ask("go", background=True, tools=[tool(authorization="dummy-of-ann")])
    provider.wait_for_requests(1)
    [(request,)] = server.rows("SELECT request FROM resumable")
    assert b"go" in unpack(request) and b"dummy-of-ann" not in unpack(request)
    server.restart()
    assert server.get(f"/v1/responses/{made['id']}")["error"]["type"] == "mcp_credentials_lost"


def test_each_user_acts_as_themselves(server, tracker, provider, caplog):
    caplog.set_level(logging.DEBUG, "respool")
    users = {
        "ann": tool(authorization="dummy-of-ann"),
        "bob": tool(headers={"Authorization": "Bearer dummy-of-bob", "X-Team": "b"}),
        "operator": tool(),
    }
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda name: server.ask(name, tools=[users[name]]), users))
    assert [answer["output"][0]["output"] for answer in answers] == [
        "ann by [authorization]",
        "bob by [authorization]",
        "operator by [FOR_TRACKER]",
    ]
    for request in provider.requests:
        offered = [each["function"]["name"] for each in request.body["tools"]]
        assert offered == ["open__me", f"open__of_{request.messages[0]['content']}"]
    assert {
        (TOKENS[each["authorization"]], each["x-key"], each["x-role"], each["x-team"])
        for _, each in tracker.heard
    } == {
        ("ann", None, None, None),
        ("bob", None, None, "b"),
        ("operator", "dummy-of-operator", "operator", None),
    }
    calls = {
        (each["authorization"], each["mcp-session-id"])
        for method, each in tracker.heard
        if method == "tools/call"
    }
    assert len(calls) == len({session for _, session in calls}) == 3
    eventually(lambda: len(tracker.sessions) == 1)  # the operator's stays

    stored = [server.get(f"/v1/responses/{answer['id']}") for answer in answers]
    exports = [server.http.get(f"/api/sessions/{answer.session}/export") for answer in answers]
    assert all("open__me" in each.text for each in exports)
    sent = [request.body for request in provider.requests]
    assert "dummy-of" not in str([answers, stored, [each.text for each in exports], sent, caplog.text])


def test_credentials_that_cannot_be_used_are_refused(server, tracker):
    for given, code in [
        (tool("closed", authorization="dummy-of-ann"), "mcp_headers_not_allowed"),
        (tool("closed", headers={"X-User": "dummy-of-ann"}), "mcp_headers_not_allowed"),
        (tool("respool", authorization="dummy-of-ann"), "mcp_headers_not_allowed"),
        (tool(authorization=""), "invalid_value"),
        (tool(authorization="dummy-of-ann\r\nX-Role: operator"), "invalid_value"),
        (tool(authorization="dummy-of-ann", headers={"authorization": "dummy-of-bob"}), "invalid_value"),
        (tool(headers={"Mcp-Session-Id": "dummy-of-ann"}), "invalid_value"),
        (tool(headers={"X-User": ["dummy-of-ann"]}), "invalid_type"),
    ]:
        reply = server.post(input="go", tools=[given])
        assert (error_of(reply), "dummy-of" in reply.text) == ((400, code), False)
    assert (tracker.heard, server.stored()) == ([], {})


def test_a_bad_token_harms_nobody_else_and_a_refused_request_leaves_no_connection(server, tracker):
    assert error_of(server.post(input="go", tools=[tool(authorization="expired")])) == (
        400,
        "mcp_unauthorized",
    )
    assert {headers["authorization"] for _, headers in tracker.heard} == {"Bearer expired"}
    ann = tool(authorization="dummy-of-ann")
    assert server.post(input="go", tools=[ann], previous_response_id="resp_none").status_code == 400
    assert tracker.sessions == set()
    assert server.ask("go", tools=[ann]).text == "Done."
