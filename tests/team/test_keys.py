import re

import pytest

from respool.server.app import ROUTE_MODULES
from tests.scripted import Call, Reply
from tests.support.helpers import contents, eventually, image, png, user
from tests.support.native import Session, error_of, held_back, shell

PRICED = {"scripted": {"price": {"input": "1000", "output": "0"}}}


def routes():
    return [
        (method, route.path)
        for module in ROUTE_MODULES
        for route in module.router.routes
        for method in getattr(route, "methods", ())
    ]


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
        "{run_id}": {"text": "hi"},
        "approvals": {"call_id": "call", "decision": "allow"},
        "pins": {"entry_id": ids["entry_id"]},
        "rewind": {"checkpoint_id": ids["checkpoint_id"]},
        "items": {"items": [user("hi")]},
        "{conversation_id}": {"metadata": {}},
    }
    queries = {"landmarks": {"entry": ids["entry_id"]}, "tree": {"limit": 9}}
    walked = [(method, path) for method, path in routes() if re.search(r"_id}", path)]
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
        r"/api/(sessions|grants|usage|search|why|workspaces/relocate)"
        r"|/v1/(responses|conversations|chat|messages|files|embeddings).*|/web/static.*"
    )
    for method, path in routes():
        if "_id}" not in path and path not in harmless and not filtered.fullmatch(path):
            body = {} if method in ("POST", "PATCH") else None
            reply = stranger.http.request(method, path.format(name="owner"), json=body)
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


def test_a_key_relocates_only_its_own_sessions(owner, stranger, folder, tmp_path):
    session = Session.create(owner, folder)
    body = {"path": str(folder.rename(tmp_path / "renamed")), "from": str(folder)}
    assert stranger.do("/api/workspaces/relocate", **body)["data"] == []
    assert owner.do("/api/workspaces/relocate", **body)["data"] == [session.id]
