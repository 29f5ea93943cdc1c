"""What ends a cookie, an event stream and a WebSocket, on the node that was told and on another."""

import json
import time

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from respool.store.tables import sign_ins
from tests.support.native import Session
from tests.support.server import TOKEN

# Cookies are named by the port, and behind a proxy all nodes have the same one.
PROXY = {"Host": "localhost"}
ENDINGS = {
    "revoked": ("DELETE", "", None),
    "rotated": ("POST", "/rotate", {}),
    "expired": ("PATCH", "", {"expires_at": 1}),
}


def sign_in(server, token):
    """The headers of a browser that has signed in."""
    reply = httpx2.post(
        f"{server.url}/web/sign-in", json={"token": token}, headers=PROXY, trust_env=False, verify=False
    )
    assert reply.status_code == 200, reply.text
    return PROXY | {"Cookie": reply.headers["set-cookie"].partition(";")[0]}


def visit(server, browser, method="GET", path="/web/setup"):
    return httpx2.request(method, server.url + path, headers=browser, trust_env=False, verify=False)


def check_endings(first, second, with_key):
    """Access is ended through the first node, and used on the second."""
    for name, (method, route, body) in ENDINGS.items():
        holder = with_key(second, name)
        browser = sign_in(first, holder.sdk.api_key)
        assert visit(second, browser).json()["key"]["name"] == name
        session = Session.create(holder)
        address = f"{second.url.replace('http', 'ws')}/v1/responses"
        as_key = {"Authorization": f"Bearer {holder.sdk.api_key}"}
        with (
            holder.http.stream("GET", f"{session.path}/events", timeout=30) as events,
            connect(address, additional_headers=as_key, proxy=None) as socket,
        ):
            first.http.request(method, f"/api/keys/{name}{route}", json=body).raise_for_status()
            first.http.patch(session.path, json={"title": "Later"}).raise_for_status()
            assert b"data:" not in events.read(), name

            socket.send(json.dumps({"type": "response.create", "input": "hi"}))
            assert json.loads(socket.recv(30))["status"] == 401, name
            with pytest.raises(ConnectionClosed):
                socket.recv(30)
        assert visit(second, browser).status_code == 401, name
        first.http.patch(f"/api/keys/{name}", json={"expires_at": None}).raise_for_status()
        assert visit(second, browser).status_code == 401, name

    leaving, staying = sign_in(first, TOKEN), sign_in(first, TOKEN)
    assert visit(second, leaving).json()["key"] is None
    visit(first, leaving, "DELETE", "/web/sign-in")
    assert [visit(second, each).status_code for each in (leaving, staying)] == [401, 200]


def test_revoking_rotating_expiry_and_signing_out_end_what_is_open(server, with_key):
    check_endings(server, server, with_key)


@pytest.mark.postgres
def test_they_end_it_on_another_node_too(nodes, with_key):
    check_endings(*nodes, with_key)


def test_a_cookie_does_not_outlast_the_grace_time_of_its_secret(server, monkeypatch):
    old = server.do("/api/keys", name="ana")["secret"]
    before = sign_in(server, old)
    new = server.do("/api/keys/ana/rotate", grace_seconds=3600)["secret"]
    browsers = [before, sign_in(server, old), sign_in(server, new)]
    for hours, statuses in [(0, [401, 200, 200]), (2, [401, 401, 200]), (31 * 24, [401, 401, 401])]:
        monkeypatch.setattr(sign_ins, "now", lambda hours=hours: int(time.time() + hours * 3600) * 1000)
        assert [visit(server, each).status_code for each in browsers] == statuses
    sign_in(server, TOKEN)
    assert server.rows("SELECT owner_id FROM sign_ins") == [(0,)]


def test_sign_ins_are_bounded_for_each_key_and_hold_no_secret(server, monkeypatch):
    monkeypatch.setattr(sign_ins, "MAX_PER_OWNER", 2)
    secret = server.do("/api/keys", name="ana")["secret"]
    browsers = [sign_in(server, token) for token in (TOKEN, secret, secret, secret)]
    assert [visit(server, each).status_code for each in browsers] == [200, 401, 200, 200]
    assert visit(server, browsers[-1], path="/api/keys").status_code == 403

    value, rows = browsers[-1]["Cookie"].partition("=")[2], server.rows("SELECT * FROM sign_ins")
    assert (len(rows), value in str(rows), secret in str(rows) + value) == (3, False, False)
