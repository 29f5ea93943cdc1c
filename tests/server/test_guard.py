"""What a web page, or anyone without the token, can send is refused before it has any effect."""

import httpx2
import pytest

from tests.support.server import TOKEN

BODY = b'{"input": "hi"}'
GOOD = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "a" * 22 + "==",
}
REFUSED = [
    ({"Authorization": None}, 401),
    ({"Authorization": "Bearer wrong"}, 401),
    ({"Authorization": "Bearer"}, 401),
    ({"Authorization": f"Basic {TOKEN}"}, 401),
    ({"Authorization": "Bearer é".encode()}, 401),
    ({"Host": "pages.example"}, 403),
    ({"Host": "localhost.pages.example"}, 403),
    ({"Host": "127.0.0.1@pages.example"}, 403),
    ({"Origin": "https://pages.example"}, 403),
    ({"Origin": "http://127.0.0.1:1"}, 403),
    ({"Origin": "null"}, 403),
    ({"Origin": "https://pages.example", "Content-Type": "text/plain"}, 403),
    ({"Content-Type": "text/plain"}, 415),
    ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ({"Content-Type": None}, 415),
    ({"Content-Encoding": "gzip"}, 415),
]


@pytest.fixture
def stranger():
    with httpx2.Client(trust_env=False, verify=False) as client:
        yield client


def post(stranger, server, changes, content=BODY):
    headers = {name: value for name, value in (GOOD | changes).items() if value}
    return stranger.post(f"{server.url}/v1/responses", content=content, headers=headers)


def test_refusals_have_no_effect(server, provider, stranger, subtests):
    for changes, status in REFUSED:
        with subtests.test(str(changes)):
            reply = post(stranger, server, changes)
            assert (reply.status_code, reply.json()["error"]["type"]) == (status, "invalid_request_error")
            assert "access-control-allow-origin" not in reply.headers
    assert post(stranger, server, {"Content-Type": None}, content=None).status_code == 415
    upgrade = stranger.get(
        f"{server.url}/v1/responses", headers=UPGRADE | {"Origin": "https://pages.example"}
    )
    assert upgrade.status_code == 403
    assert (server.stored(), provider.requests) == ({}, [])


def test_our_own_origin_and_the_configured_ones_pass(serve, stranger):
    server = serve(allowed_hosts=["Respool.example"], allowed_origins=["https://app.example/"])
    for changes in [
        {"Origin": server.url},
        {"Origin": "https://app.example"},
        {"Host": "respool.EXAMPLE:443"},
        {"Host": "[::1]:8484"},
        {"Authorization": f"bearer {TOKEN}", "Content-Type": "Application/JSON; charset=utf-8"},
    ]:
        assert post(stranger, server, changes).status_code == 200, changes


def test_only_health_and_readiness_are_public(server, stranger):
    paths = server.get("/openapi.json")["paths"]
    assert {
        "/health",
        "/v1/responses",
        "/v1/responses/{response_id}",
        "/v1/models",
        "/api/usage",
    } <= paths.keys()
    for path, methods in (paths | {"/openapi.json": ["get"]}).items():
        for method in methods:
            assert stranger.request(method, server.url + path).status_code == (
                200 if path in ("/health", "/ready") else 401
            )


def test_the_limit_on_a_body_holds_with_and_without_a_length(serve, stranger):
    server = serve(max_body_bytes=2000)
    assert post(stranger, server, {}, BODY.ljust(2000)).status_code == 200
    for content in (BODY.ljust(2001), iter([BODY, b" " * 2000])):
        reply = post(stranger, server, {}, content)
        assert (reply.status_code, reply.json()["error"]["code"]) == (413, "request_too_large")


def test_an_unknown_route_of_v1_is_named_whatever_it_is_sent(serve, stranger):
    server, path = serve(max_body_bytes=2000), "/v1/audio/transcriptions"
    for method, arguments in [
        ("POST", {"files": {"file": b"sound"}}),
        ("POST", {"files": {"file": b"a" * 10**6}}),
        ("POST", {"json": {}}),
        ("POST", {"json": "a" * 2000}),
        ("POST", {}),
        ("PUT", {"content": b"a"}),
        ("GET", {}),
        ("GET", {"headers": UPGRADE}),
        ("DELETE", {}),
    ]:
        reply = server.http.request(method, path, **arguments)
        assert (reply.status_code, reply.json()["error"]["message"]) == (404, f"Not Found: {method} {path}")
        assert stranger.request(method, server.url + path, **arguments).status_code == 401
