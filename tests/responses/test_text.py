"""No text can wedge a chain. The scripted provider refuses blanks, NUL and half characters."""

import json

import pytest

from tests.scripted import Call, Raw, Reply
from tests.support.helpers import WEATHER, contents, user


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def ascii_frames(*frames):
    finish = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    return Raw([json.dumps(frame) for frame in (*frames, finish)])


@pytest.mark.parametrize(
    "reply", [Reply("\n\n"), Reply(""), Reply("\u200b"), Reply(reasoning="Only thoughts.")]
)
def test_a_blank_reply_gets_visible_filler(server, provider, stream, reply):
    provider.rules = "local"
    provider.script(reply)
    blank = server.ask("one", stream=stream)
    assert blank.text == reply.text
    server.ask("two", blank)
    assert contents(provider.requests[-1]) == ["one", "(no reply)", "two"]


@pytest.mark.parametrize("blank", ["", " \n", "\u200b", [], [{"type": "input_text", "text": " "}]])
def test_blank_input_gets_visible_filler(server, provider, blank):
    provider.script(Reply("\n\n", [Call("weather")]))
    asked = server.ask([user(blank)], tools=[WEATHER], instructions=" ")
    server.ask(asked.outputs(blank), asked)
    assert contents(provider.requests[-1]) == ["(empty message)", "", "(no output)"]


def test_half_characters_and_nul_are_cleaned_wherever_they_come_in(server, provider):
    bad, good = "a\ud83db\0c\u2028d", "a\ufffdb\ufffdc\u2028d"
    call = {"index": 0, "id": bad, "function": {"name": "weather", "arguments": '{"city": "a\ud83db\0"}'}}
    provider.script(ascii_frames(delta(content=bad), delta(tool_calls=[call])))

    def post(**body):
        reply = server.http.post(
            "/v1/responses", content=json.dumps(body), headers={"content-type": "application/json"}
        )
        assert reply.status_code == 200, reply.text
        return reply.json()

    first = post(input=bad, instructions=bad, metadata={bad: bad}, tools=[WEATHER | {"description": bad}])
    server.restart()
    output = {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": bad}
    post(input=[output], previous_response_id=first["id"])
    assert contents(provider.requests[-1]) == [good, good, good]
    assert server.get(f"/v1/responses/{first['id']}")["metadata"] == {good: good}
    assert json.loads(first["output"][1]["arguments"]) == {"city": "a\ufffdb\ufffd"}


def test_a_character_split_across_deltas_is_joined(server, provider, stream):
    provider.script(ascii_frames(delta(content="Hi \ud83d"), delta(content="\ude00 and \ud83d")))
    assert server.ask("hi", stream=stream).text == "Hi 😀 and \ufffd"


def test_one_system_message_leads_however_many_were_given(server, provider):
    provider.rules = "local"
    rules = [{"role": "developer", "content": "Rule one."}, {"role": "system", "content": "Rule two."}]
    first = server.ask([*rules, user("one")], instructions="Be brief.")
    server.ask(
        [{"role": "developer", "content": "Rule three."}, user("two")], first, instructions="Be brief."
    )
    assert provider.requests[-1].system == "Be brief.\n\nRule one.\n\nRule two."
    assert contents(provider.requests[-1])[3] == "<developer>\nRule three.\n</developer>"


def test_a_refusal_is_an_item_of_its_own_kind(server, provider, stream):
    provider.script(Reply(refusal="I cannot.", chunk=4))
    assert server.ask("hi", stream=stream)["output"][0]["content"] == [
        {"type": "refusal", "refusal": "I cannot."}
    ]


@pytest.mark.parametrize(
    ("finish", "reason"), [("length", "max_output_tokens"), ("content_filter", "content_filter")]
)
def test_an_answer_cut_short_is_incomplete_and_can_be_continued(server, provider, stream, finish, reason):
    provider.script(Reply("It was a dark", finish=finish))
    cut = server.ask("A story.", stream=stream)
    assert (cut["status"], cut["incomplete_details"], cut["output"][0]["status"]) == (
        "incomplete",
        {"reason": reason},
        "incomplete",
    )
    assert server.ask([], cut).session == cut.session
    assert contents(provider.requests[-1]) == ["A story.", "It was a dark", "(continue)"]
