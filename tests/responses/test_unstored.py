"""A client that holds its own history: sealed signatures, compaction items, and WebSocket mode."""

import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from respool.server.http import capacity
from respool.server.responses import websocket
from tests.retention.support import holds
from tests.scripted import Call, Failure, Reply
from tests.support.conformance import check_against_spec, check_events
from tests.support.helpers import WEATHER, contents, eventually, image, png, user
from tests.support.server import TOKEN

OSLO = Call("weather", {"city": "zqoslox"})
RULE = "Never mention the lighthouse."


@pytest.mark.parametrize(
    ("wire", "rules"),
    [("anthropic", "openai"), ("responses", "openai"), ("chat", "gemini"), ("chat", "deepseek")],
)
def test_a_signed_tool_loop_stores_no_content(wire, rules, stream, serve, provider):
    server = serve(
        providers={
            "p": {"url": provider.url, "wire": wire} | ({"dialect": rules} if rules != "openai" else {})
        },
        upstream=None,
        model="p/m",
    )
    provider.rules, provider.bind_prefix = rules, True
    thought = {} if rules == "gemini" else {"reasoning": "zqthoughtx"}
    provider.script(
        Reply("zqsaidx", [OSLO, OSLO], **thought), Reply(calls=[OSLO], **thought), Reply("zqdonex")
    )
    history, options = (
        [user("zqaskedx")],
        {"tools": [WEATHER], "reasoning": {"effort": "low"}, "instructions": "zqrulex"},
    )
    for turn in range(3):
        answer = server.ask(
            history, store=False, stream=stream, headers={"Idempotency-Key": str(turn)}, **options
        )
        history += [*answer["output"], *answer.outputs("zqrainx", "zqrainx")]
        server.restart()
    assert (answer.text, [request.refused for request in provider.requests]) == ("zqdonex", [None] * 3)
    sent = provider.requests[-1].raw.decode()
    assert all(token in sent and token not in json.dumps(history) for token in provider.issued)
    assert (server.stored(), server.usage()["calls"]) == ({"ledger": 3}, 3)
    server.stop()
    assert not any(
        holds(server.data, f"zq{word}x") for word in ("rain", "asked", "said", "oslo", "rule", "thought")
    )


def long_history(turns=6):
    pairs = (
        [user(f"turn {n} " + "word " * 400), {"role": "assistant", "content": f"answer {n}"}]
        for n in range(turns)
    )
    return [
        {"role": "developer", "content": "Be brief."},
        user(RULE),
        *(each for pair in pairs for each in pair),
    ]


def test_a_compaction_item_stands_for_a_history_again_and_again(server, provider):
    provider.respond = lambda request: Reply("the-summary")
    history = long_history()
    for _ in range(3):
        reply = server.sdk.responses.with_raw_response.compact(
            model="m", input=[*history, user([image(png())])]
        )
        check_against_spec("CompactResource", reply.http_response.json())
        history = [*(item.to_dict() for item in reply.parse().output), *long_history()[2:]]
    server.restart()
    server.ask([user("dropped"), history[0], user("next")], store=False)
    request = provider.requests[-1]
    assert (request.system, len(request.images)) == ("Be brief.", 1)
    assert [text in request.text for text in (RULE, "the-summary", "answer 0", "dropped")] == [
        True,
        True,
        False,
        False,
    ]
    assert server.stored() == {"ledger": 4}


@pytest.mark.parametrize(
    "spoil", [lambda text: text[:40] + "A" * 4 + text[44:], lambda text: text[:-4], lambda text: "é"]
)
def test_a_tampered_item_is_refused(spoil, server):
    [item] = server.do("/v1/responses/compact", input="short")["output"]
    reply = server.post(input=[item | {"encrypted_content": spoil(item["encrypted_content"])}])
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "input[0].encrypted_content")


@pytest.mark.parametrize("store", [True, False])
def test_context_management_hands_out_the_item(store, stream, server, provider):
    options = {
        "store": store,
        "stream": stream,
        "context_management": [{"type": "compaction", "compact_threshold": 2000}],
    }
    provider.script(Reply("the-summary"), Reply("compacted"))
    answer = server.ask([*long_history(), user("now")], **options)
    assert [item["type"] for item in answer["output"]] == ["compaction", "message"]
    seen = contents(provider.requests[-1])
    if store:
        assert server.get(f"/v1/responses/{answer['id']}")["output"] == answer["output"]
    later = server.ask([*answer["output"], user("later")], **options)
    assert ([item["type"] for item in later["output"]], contents(provider.requests[-1])) == (
        ["message"],
        [*seen, "compacted", "later"],
    )
    assert RULE in provider.requests[-1].text


def test_truncation_cuts_an_unstored_request_without_a_model(serve, provider):
    provider.window = 2000
    server = serve(context_window=2000)
    assert server.post(input=[*long_history(), user("now")], store=False).status_code == 400
    answer = server.ask([*long_history(), user("now")], store=False, truncation="auto")
    assert (answer.warnings, server.usage()["calls"]) == (["history_cut"], 1)


class Socket:
    def __init__(self, server, **headers):
        self.socket = connect(
            f"ws{server.url[4:]}/v1/responses",
            additional_headers={"Authorization": f"Bearer {TOKEN}"} | headers,
            proxy=None,
        )

    def ask(self, **body):
        """The response, or the error that came instead."""
        self.socket.send(json.dumps({"type": "response.create"} | body))
        events = [self.next()]
        if "status" in events[0]:
            return events[0]
        while events[-1]["type"] not in ("response.completed", "response.failed"):
            events.append(self.next())
        return check_events(events)[-1]["response"]

    def next(self):
        event = json.loads(self.socket.recv(30))
        if "status" in event:
            check_against_spec("WebSocketErrorEvent", event)
        return event


def test_a_connection_continues_what_was_not_stored(server, provider):
    line, other = Socket(server), Socket(server)
    with line.socket, other.socket:
        warm = line.ask(input="one", store=False, generate=False)
        second = line.ask(input="two", store=False, previous_response_id=warm["id"])
        assert (warm["output"], [contents(each) for each in provider.requests]) == ([], [["one", "two"]])
        body = {"input": "three", "store": False, "previous_response_id": second["id"]}
        assert other.ask(**body)["error"]["code"] == "previous_response_not_found"
        provider.script(Failure(500))
        assert line.ask(**body)["status"] == "failed"
        assert line.ask(**body)["error"]["code"] == "previous_response_not_found"
        assert line.ask(input=5)["error"]["param"] == "input"
        line.socket.send("{")
        assert line.next()["error"]["code"] == "invalid_json"
        assert other.ask(input="b", previous_response_id=line.ask(input="a")["id"])["status"] == "completed"


def test_what_a_connection_remembers_takes_of_its_callers_room(serve, monkeypatch):
    monkeypatch.setattr(capacity, "MIN_BODY_BYTES", 0)
    line = Socket(serve(max_body_bytes=10_000))
    with line.socket:
        body, answers = {"input": "a" * 6000, "store": False, "generate": False}, []
        for _ in range(6):  # a context that is replaced gives its room back
            last = line.ask(**body)
        while "id" in last and len(answers) < 10:
            last = line.ask(**body, previous_response_id=last["id"])
            answers.append(last)
        assert (len(answers), last["error"]["code"]) == (4, "previous_response_not_found")
        assert line.ask(**body)["status"] == "completed"


def test_leaving_cancels_and_a_connection_has_a_lifetime(server, provider, monkeypatch):
    provider.script(Reply("Once upon", chunk=4, stall_after=1))
    with (line := Socket(server)).socket:
        line.socket.send(json.dumps({"type": "response.create", "input": "go"}))
        response_id = line.next()["response"]["id"]
    eventually(lambda: server.get(f"/v1/responses/{response_id}")["status"] == "cancelled")
    monkeypatch.setattr(websocket, "LIFETIME_SECONDS", 0.01)
    with (line := Socket(server)).socket:
        assert line.next()["error"]["code"] == "websocket_connection_limit_reached"


@pytest.mark.parametrize(
    ("headers", "status"), [({"Authorization": "Bearer no"}, 401), ({"Origin": "https://example.com"}, 403)]
)
def test_a_connection_has_the_same_guards(headers, status, server):
    with pytest.raises(InvalidStatus) as refusal:
        Socket(server, **headers)
    assert refusal.value.response.status_code == status
