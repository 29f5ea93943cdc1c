import re

import pytest

from respool.server.route_table import all_routes
from tests.scripted import Call, Reply
from tests.support.helpers import contents, eventually, image, png, user
from tests.support.native import Session, error_of, held_back, shell

PRICED = {"scripted": {"price": {"input": "1000", "output": "0"}}}


def routes():
    return [(method, route.path) for route in all_routes() for method in getattr(route, "methods", ())]


def status_with(server, secret, path="/api/sessions"):
    return server.http.get(path, headers={"Authorization": f"Bearer {secret}"}).status_code


@pytest.fixture
def owner(server, with_key, tmp_path):
    return with_key(server, "owner", workspaces=[str(tmp_path)], tools=["*"])


@pytest.fixture
def stranger(server, with_key, tmp_path):
    return with_key(server, "stranger", workspaces=[str(tmp_path)], tools=["*"])


@pytest.fixture
def ids(owner, provider, folder):
    """One of everything, by the name that routes give it."""
    session = Session.create(owner, folder, approval="auto", key="chat")
    provider.script(shell("sleep 300 >/dev/null 2>&1 &"), Reply("done"))
    run = session.say([{"type": "input_text", "text": "a heron"}, image(png())])
    entry = session.entries()[0]
    conversation = owner.do("/v1/conversations", items=[user("hello")])["id"]
    return {
        "session_id": session.id,
        "run_id": run["id"],
        "call_id": "call",
        "schedule_id": owner.do("/api/schedules", input="hi", cron="@yearly", paused=True)["id"],
        "grant_id": 1,
        "entry_id": entry["id"],
        "handle": entry["images"][0]["handle"],
        "checkpoint_id": session.checkpoints()[0]["id"],
        "process_id": session.get("/processes")["data"][0]["id"],
        "response_id": owner.ask("a heron")["id"],
        "conversation_id": conversation,
        "file_id": owner.sdk.files.create(file=b"a heron", purpose="user_data").id,
        "item_id": owner.get(f"/v1/conversations/{conversation}/items")["data"][0]["id"],
    }


def test_every_route_answers_404_to_the_ids_of_another_key(server, owner, stranger, ids):
    bodies = {
        "runs": {"input": "hi"},
        "commands": {"command": "true"},
        "{run_id}": {"text": "hi"},
        "approvals": {"call_id": "call", "decision": "allow"},
        "pins": {"entry_id": ids["entry_id"]},
        "rewind": {"checkpoint_id": ids["checkpoint_id"]},
        "items": {"items": [user("hi")]},
        "{conversation_id}": {"metadata": {}},
    }
    queries = {"landmarks": {"entry": ids["entry_id"]}, "tree": {"limit": 9}}
    walked = [(method, path) for method, path in routes() if re.search(r"(?<!delivery)_id}", path)]
    before = server.stored(), server.get("/api/sessions")
    for method, path in walked:
        last, url = path.rpartition("/")[2], path.format(**ids)
        body = bodies.get(last, {}) if method in ("POST", "PATCH") else None
        reply = stranger.http.request(method, url, json=body, params=queries.get(last))
        assert reply.status_code == 404, (method, path, reply.text)
        if method == "GET":
            with owner.http.stream(method, url, params=queries.get(last)) as own:
                assert own.status_code == (409 if last == "{call_id}" else 200), path
    assert len(walked) > 40
    assert (server.stored(), server.get("/api/sessions")) == before


def test_every_other_route_is_known_to_be_harmless_filtered_or_the_operators(stranger):
    harmless = {"/", "/health", "/ready", "/v1/models", "/api/agents", "/web/markdown", "/web/sign-in"}
    filtered = re.compile(
        r"/api/(sessions|schedules|grants|usage|search|why|workspaces/relocate|users/.*)|/web/setup"
        r"|/v1/(responses|conversations|chat|messages|files|embeddings).*|/web/static.*"
        r"|/api/(deliveries|chats.*|pairings|bridges/.*/lease)"  # by bridge: see tests/chat_server
    )
    for method, path in routes():
        if "_id}" not in path and path not in harmless and not filtered.fullmatch(path):
            body = {} if method in ("POST", "PATCH", "PUT") else None
            reply = stranger.http.request(
                method, path.format(name="owner", bridge="slack", sender="7"), json=body
            )
            assert error_of(reply) == (403, "operator_only"), path


def test_the_ids_of_another_key_do_nothing_in_a_body_or_a_query(owner, stranger, ids, provider):
    mine = Session.create(stranger, key="chat")
    assert mine.id != ids["session_id"]
    mine.say("hello")
    point, asked = mine.checkpoints()[0]["id"], len(provider.requests)
    item_id = owner.get(f"/v1/responses/{ids['response_id']}")["output"][0]["id"]
    replies = [
        stranger.http.post(f"/v1/responses{route}", json={"input": "hi", "model": "scripted"} | body)
        for route in ("", "/input_tokens", "/compact")
        for body in (
            {"previous_response_id": ids["response_id"]},
            {"input": [{"type": "item_reference", "id": item_id}]},
        )
    ] + [
        stranger.post(input="hi", conversation=ids["conversation_id"]),
        mine.post("/rewind", checkpoint_id=ids["checkpoint_id"]),
        mine.post("/fork", checkpoint_id=ids["checkpoint_id"]),
        mine.post("/pins", entry_id=ids["entry_id"]),
        stranger.http.get(f"/api/checkpoints/{point}/diff", params={"to": ids["checkpoint_id"]}),
        stranger.http.get("/api/usage", params={"session": ids["session_id"]}),
        stranger.http.get("/api/search", params={"q": "heron", "session": ids["session_id"]}),
    ]
    for reply in replies:
        assert reply.status_code in (400, 404), (reply.request.url, reply.request.content, reply.text)
        assert "not_found" in reply.json()["error"]["code"], reply.text
    assert len(provider.requests) == asked


def test_lists_search_and_usage_are_a_keys_own_and_the_token_sees_all(server, owner, stranger, provider):
    same = {"Idempotency-Key": "once"}
    owner.ask("a heron", headers=same)
    stranger.ask("a stork", headers=same, store=True)
    stranger.ask("unstored", store=False)
    eventually(lambda: server.get("/api/search", q="stork")["data"])

    def view(holder):
        hits = [len(holder.get("/api/search", q=word)["data"]) for word in ("heron", "stork")]
        return len(holder.get("/api/sessions")["data"]), hits, holder.usage()["calls"]

    assert [view(each) for each in (owner, stranger, server)] == [
        (1, [1, 0], 1),
        (1, [0, 1], 2),
        (2, [1, 1], 3),
    ]
    assert stranger.get("/api/sessions", q="heron")["data"] == []


def test_a_key_uses_only_what_it_was_granted(server, with_key, provider, folder, tmp_path):
    def create(holder, **settings):
        return error_of(holder.http.post("/api/sessions", json=settings))

    plain = with_key(server, "plain")
    assert create(plain, workspace=str(folder)) == (403, "workspace_not_allowed")
    reader = with_key(server, "reader", workspaces=[str(folder)], tools=["read"])
    (folder / "out").symlink_to(tmp_path)
    for outside in (str(tmp_path), "..", "out"):
        assert create(reader, workspace=outside) == (403, "workspace_not_allowed")
    assert create(reader, workspace=".", agent="codex") == (403, "agent_not_allowed")

    (folder / "note").write_text("text")
    session = Session.create(reader, ".", approval="auto")
    provider.script(Reply(calls=[Call("read", {"path": "note"}), Call("shell", {"command": "touch made"})]))
    session.say("work")
    offered = {tool["function"]["name"] for tool in provider.requests[0].body["tools"]}
    assert offered - {"history_read", "history_search"} == {"read"}
    assert session.outcomes() == ["ok", "error"]
    assert not (folder / "made").exists()

    server.http.patch("/api/keys/reader", json={"workspaces": []})
    assert session.say("more")["error"]["code"] == "workspace_not_allowed"


def test_spending_stops_at_the_limit_until_it_is_raised(serve, with_key, provider):
    server = serve(models=PRICED)
    provider.respond = lambda request: Reply("ok", input_tokens=600, output_tokens=1)
    holder = with_key(server, "ci", max_usd="1")
    holder.ask("second", holder.ask("first"), store=False)
    assert error_of(holder.post(input="third")) == (429, "insufficient_quota")
    assert error_of(Session.create(holder).post("/runs", input="third")) == (429, "insufficient_quota")
    assert server.http.patch("/api/keys/ci", json={"max_usd": None}).json()["spent_usd"] == "1.2"
    holder.ask("third")
    assert [contents(request)[-1] for request in provider.requests] == ["first", "second", "third"]


def test_a_key_has_a_limit_on_runs_at_once(server, with_key, provider):
    holder = with_key(server, "ci", max_runs=1)
    session = Session.create(holder)
    _, gate = held_back(provider, session)
    queued = session.start("the same session waits its turn")
    for store in (True, False):
        refused = holder.post(input="another", store=store)
        assert (*error_of(refused), "retry-after" in refused.headers) == (429, "too_many_runs", True)
    server.ask("the token has no such limit")
    gate.set()
    queued.wait()
    holder.ask("now there is room", store=False)


def test_keys_from_the_command_line(server, cli):
    secret = cli("keys", "create", "ci", "--max-usd", "$20", "--tool", "read").out.strip()
    as_key = {"Authorization": f"Bearer {secret}"}
    server.ask("hello", headers=as_key)
    assert "had it" in cli("keys", "create", "ci", status=1).err
    cli("keys", "change", "ci", "--max-runs", "3")
    [key] = cli("keys", "--json").json["data"]
    assert (key["secret"], key["max_usd"], key["max_runs"], key["tools"]) == (None, "20", 3, ["read"])
    assert secret not in str(server.rows("SELECT * FROM api_keys") + server.rows("SELECT * FROM idempotency"))

    cli("keys", "revoke", "ci", "--yes")
    assert error_of(server.post(as_key, input="hello")) == (401, "invalid_api_key")
    assert "revoked" in cli("keys").out
    assert len(server.get("/api/sessions")["data"]) == 1


def test_limits_expiry_and_rotation_from_the_command_line(server, cli):
    limits = ("--model", "scripted", "--requests-per-minute", "60", "--tokens-per-minute", "9000")
    old = cli("keys", "create", "ci", *limits, "--expires", "30d").out.strip()
    [key] = server.get("/api/keys")["data"]
    assert (key["models"], key["requests_per_minute"], key["tokens_per_minute"]) == (["scripted"], 60, 9000)
    assert key["expires_at"] - key["created_at"] == pytest.approx(30 * 86_400, abs=600)
    assert "60 requests, 9,000 tokens" in cli("keys").out

    rotated = cli("keys", "rotate", "ci", "--grace", "1h")
    assert "The old secret works until" in rotated.err
    assert [status_with(server, each) for each in (old, rotated.out.strip())] == [200, 200]

    lifted = ("--model", "*", "--requests-per-minute", "none", "--expires", "2020-02-03T04:05Z")
    key = cli("keys", "change", "ci", *lifted, "--json").json
    assert (key["models"], key["requests_per_minute"], key["tokens_per_minute"]) == (None, None, 9000)
    assert (key["expires_at"], key["state"]) == (1580702700, "expired")
    for arguments, status, words in [
        (("rotate", "ci"), 1, "--yes"),
        (("rotate", "ci", "--grace", "5"), 2, "must have a unit"),
        (("rotate", "ci", "--grace", "1y"), 1, "grace_seconds"),
        (("rotate", "nobody", "--yes"), 1, "no key with this name"),
        (("change", "ci", "--expires", "soon"), 2, "a date such as"),
        (("create", "late", "--expires", "2020-01-01"), 1, "in the past"),
    ]:
        assert words in cli("keys", *arguments, status=status).err


def test_a_rotated_key_keeps_its_data_and_its_old_secret_ends_with_the_grace_time(serve, with_key, provider):
    server = serve(models=PRICED)
    provider.respond = lambda request: Reply("ok", input_tokens=600, output_tokens=1)
    first = with_key(server, "ci", max_usd="5", tools=["read"])
    made = first.ask("a heron")

    once = {"Idempotency-Key": "once"}
    second, repeated = (server.do("/api/keys/ci/rotate", once, grace_seconds=3600) for _ in range(2))
    assert (second["spent_usd"], second["max_usd"], second["tools"]) == ("0.6", "5", ["read"])
    assert (second["grace_until"] - second["rotated_at"], repeated["secret"]) == (3600, None)
    secrets = [first.sdk.api_key, second["secret"]]
    assert [status_with(server, each, f"/v1/responses/{made['id']}") for each in secrets] == [200, 200]

    secrets.append(server.do("/api/keys/ci/rotate", grace_seconds=1)["secret"])
    eventually(lambda: [status_with(server, each) for each in secrets] == [401, 401, 200])
    secrets.append(server.do("/api/keys/ci/rotate")["secret"])
    refused = server.post({"Authorization": f"Bearer {secrets[2]}"}, input="hi")
    assert "was rotated" in refused.json()["error"]["message"]
    stored = str(server.rows("SELECT * FROM api_keys") + server.rows("SELECT * FROM idempotency"))
    assert [each for each in secrets if each in stored] == []

    server.http.delete("/api/keys/ci")
    assert error_of(server.http.post("/api/keys/ci/rotate", json={})) == (409, "key_revoked")


def test_an_expired_key_is_told_so_and_can_be_extended(server, with_key):
    holder = with_key(server, "ci")
    server.http.patch("/api/keys/ci", json={"expires_at": 1580702700})
    for reply in (
        holder.post(input="hi"),
        server.http.post("/web/sign-in", json={"token": holder.sdk.api_key}),
    ):
        assert error_of(reply) == (401, "invalid_api_key")
        assert "expired on 2020-02-03 at 04:05 UTC" in reply.json()["error"]["message"]
    in_milliseconds = server.http.patch("/api/keys/ci", json={"expires_at": 1580702700_000})
    assert error_of(in_milliseconds) == (400, "invalid_value")
    server.http.patch("/api/keys/ci", json={"expires_at": None})
    holder.ask("hi")


def test_a_key_hears_nothing_of_the_servers_own_paths(serve, with_key, folder, tmp_path):
    server = serve(agents={"pi": {"command": [str(tmp_path / "private-pi")]}})
    holder = with_key(server, "ana", workspaces=[str(folder)])
    assert holder.get("/web/setup")["roots"] == [str(folder)]
    assert ["private-pi" in str(each.get("/api/agents")) for each in (server, holder)] == [True, False]

    server.settings |= {"port": int(server.url.rpartition(":")[2]), "workspace_roots": [tmp_path / "private"]}
    (tmp_path / "private").mkdir()
    server.restart()
    refused = holder.http.post("/api/sessions", json={"workspace": "."})
    assert (*error_of(refused), "private" in refused.text) == (400, "workspace_not_allowed", False)


def test_a_key_relocates_only_its_own_sessions(owner, stranger, folder, tmp_path):
    session = Session.create(owner, folder)
    body = {"path": str(folder.rename(tmp_path / "renamed")), "from": str(folder)}
    assert stranger.do("/api/workspaces/relocate", **body)["data"] == []
    assert owner.do("/api/workspaces/relocate", **body)["data"] == [session.id]
