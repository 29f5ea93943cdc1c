import pytest

from tests.scripted import Call, Failure, Raw, Reply
from tests.support.helpers import WEATHER

LOOK = Reply("Looking.", [Call("weather")], reasoning="Hm.", extra={"phase": "commentary", "seal": "abc"})
THINK = {"tools": [WEATHER], "reasoning": {"effort": "high"}}
COMPLETED = {"type": "response.completed", "response": {}}


@pytest.fixture
def wire():
    return "responses"


def event(name, index=None, **fields):
    return {"type": f"response.{name}", **fields} | ({} if index is None else {"output_index": index})


def message(text, **fields):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
        **fields,
    }


def step_of(request):
    """The items of the one model step in a request."""
    return request.messages[1:-1]


def test_a_step_goes_back_whole_on_its_own_route_and_bare_on_another(server, provider):
    provider.script(LOOK)
    asked = server.ask("Weather?", **THINK)
    server.restart()
    server.ask(asked.outputs("rain"), asked, **THINK)
    reasoning, said, call = step_of(provider.requests[-1])
    assert reasoning["encrypted_content"] in provider.issued
    assert [item["id"].split("_")[0] for item in (reasoning, said, call)] == ["rs", "msg", "fc"]
    assert said.items() >= LOOK.extra.items()
    server.ask(asked.outputs("rain"), asked, model="another", **THINK)
    said, call = step_of(provider.requests[-1])
    assert said == {"type": "message", "role": "assistant", "content": "Looking."}
    assert "id" not in call


@pytest.mark.parametrize(("rule", "refusals"), [("required", 0), ("refused", 1)])
def test_each_route_has_its_rule_for_reasoning_ids(server, provider, rule, refusals):
    provider.reasoning_ids = rule
    provider.respond = lambda request: LOOK
    answer = server.ask("Weather?", **THINK)
    for _ in range(2):
        answer = server.ask(answer.outputs("rain"), answer, **THINK)
    assert provider.requests[-1].text.count("Hm.") == 2
    assert sum(bool(request.refused) for request in provider.requests) == refusals


def test_a_route_that_changes_its_mind_about_ids_is_followed_once(server, provider):
    provider.script(LOOK)
    asked = server.ask("Weather?", **THINK)
    for provider.reasoning_ids in ("refused", "required"):
        assert server.ask(asked.outputs("rain"), asked, **THINK).text == "ok"
    provider.reasoning_ids = "refused"
    server.post(input=asked.outputs("rain"), previous_response_id=asked["id"], **THINK)
    replayed = [request for request in provider.requests[5:] if "Hm." in request.text]
    assert [bool(request.refused) for request in replayed] == [True]


def test_reasoning_that_led_to_nothing_is_left_out(server, provider):
    provider.script(Reply("\n\n", reasoning="Hm.", finish="length"))
    server.ask("two", server.ask("one"))
    assert [item["type"] for item in step_of(provider.requests[-1])] == ["message"]


def test_reasoning_without_its_content_is_left_out_with_the_ids_behind_it(server, provider):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    provider.script(Raw([event("completed", response={"output": [reasoning, message("Hi.", id="msg_1")]})]))
    server.ask("two", server.ask("one"))
    assert step_of(provider.requests[-1]) == [{"type": "message", "role": "assistant", "content": "Hi."}]


def test_a_hosted_item_is_replayed_and_its_id_is_not_repeated(server, provider, stream):
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search", "query": "q"}}
    items = [search | {"id": "ws_0"}, message("Hi.")]
    frames = [event("output_item.done", index, item=item) for index, item in enumerate(items)]
    provider.script(*[Raw([*frames, COMPLETED])] * 2)
    first = server.ask("one", stream=stream)
    assert [item["type"] for item in first["output"]] == ["web_search_call", "message"]
    server.ask("three", server.ask("two", first))
    assert [item for item in provider.requests[-1].messages if "action" in item] == [items[0], search]


def test_options(server, provider):
    wanted = {"type": "json_schema", "name": "x", "schema": {"type": "object"}, "strict": True}
    same = {
        "text": {"format": wanted, "verbosity": "low"},
        "tool_choice": {"type": "function", "name": "weather"},
        "parallel_tool_calls": False,
        "max_output_tokens": 99,
        "temperature": 0,
        "prompt_cache_key": "k",
        "instructions": "Be brief.",
    }
    server.ask("hi", **same, **THINK)
    added = {
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "high", "summary": "auto"},
        "tools": [WEATHER | {"strict": False}],
    }
    assert provider.requests[-1].body.items() >= (same | added).items()


def test_what_we_added_is_taken_back_when_it_is_refused(server, provider):
    provider.script(
        Failure(400, "Your organization must be verified to generate reasoning summaries."),
        Failure(400, "Encrypted content is not supported with this model."),
    )
    server.ask("hi", **THINK)
    body = provider.requests[-1].body
    assert (body["reasoning"], body.get("include")) == ({"effort": "high"}, None)


HELLO = message("Hello", id="a")
SLOPPY = {
    "no announcement": [event("output_text.delta", 0, delta="Hello")],
    "no deltas": [event("output_item.added", 0, item=message("")), event("output_item.done", 0, item=HELLO)],
    "some deltas": [event("output_text.delta", 0, delta="He"), event("output_item.done", 0, item=HELLO)],
    "deltas without a position": [
        event("output_item.added", 1, item=message("")),
        event("output_text.delta", delta="Hello"),
        event("output_item.done", 1, item=HELLO),
    ],
    "new ids at the end": [
        event("output_item.done", 0, item=HELLO),
        event("completed", response={"output": [HELLO | {"id": "b"}]}),
    ],
    "reasoning that comes late": [
        event("output_item.added", 0, item={"type": "reasoning"}),
        event("output_text.delta", 1, delta="He"),
        event("reasoning_summary_text.delta", 0, delta="Hm."),
        event("output_text.delta", 1, delta="llo"),
    ],
    "odd types": [
        {"type": []},
        event("output_item.done", "x", item=5),
        event("output_text.delta", delta="Hello"),
    ],
}


def test_sloppy_streams(server, provider, stream, subtests):
    for name, frames in SLOPPY.items():
        with subtests.test(name):
            provider.script(Raw([*frames, COMPLETED]))
            answer = server.ask("hi", stream=stream)
            assert (answer["status"], answer.text) == ("completed", "Hello")


def test_the_sections_of_a_summary_are_paragraphs(server, provider):
    pieces = [(0, "One"), (0, "."), (1, "Two.")]
    deltas = [event("reasoning_summary_text.delta", 0, summary_index=at, delta=piece) for at, piece in pieces]
    final = {"type": "reasoning", "summary": [{"text": "One."}, {"text": "Two."}]}
    provider.script(Raw([*deltas, event("output_item.done", 0, item=final), COMPLETED]))
    assert server.ask("hi", stream=True)["output"][0]["summary"][0]["text"] == "One.\n\nTwo."


@pytest.mark.parametrize(
    ("frame", "fault"),
    [
        ({"type": "error", "code": "rate_limit_exceeded", "message": "no"}, "rate_limit_exceeded"),
        ({"type": "error", "error": {"code": "insufficient_quota", "message": "no"}}, "insufficient_quota"),
        (
            event("failed", response={"error": {"code": "invalid_prompt", "message": "no"}}),
            "provider_rejected",
        ),
        (event("failed", response={}), "provider_unavailable"),
    ],
)
def test_each_form_of_error_is_classified(server, provider, frame, fault):
    provider.script(Raw([event("output_text.delta", 0, delta="He"), frame]))
    assert server.ask("hi")["error"]["type"] == fault
