"""What can be done with a stored response, through the SDK with its strict validation."""

import base64

import openai
import pytest

from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER, contents, image, png, user
from tests.support.native import error_of


def test_deleting_a_response_leaves_its_chain(server, provider):
    first = server.ask("one", headers={"Idempotency-Key": "k"})
    second = server.ask("two", first)
    server.sdk.responses.delete(first["id"])
    for reply in (
        server.http.get(f"/v1/responses/{first['id']}"),
        server.http.delete(f"/v1/responses/{first['id']}"),
    ):
        assert error_of(reply) == (404, "response_not_found")
    assert error_of(server.post(input="again", previous_response_id=first["id"])) == (
        400,
        "previous_response_not_found",
    )
    assert server.post({"Idempotency-Key": "k"}, input="one", stream=False).status_code == 404
    server.ask("three", second)
    assert contents(provider.requests[-1]) == ["one", "ok", "two", "ok", "three"]


@pytest.mark.parametrize("deleted", ["response", "session"])
@pytest.mark.parametrize("answers_its_call", [True, False])
def test_the_newest_response_cannot_be_continued_once_deleted(server, provider, deleted, answers_its_call):
    provider.script(Reply(calls=[Call("weather")]))
    asked = server.ask("weather?", tools=[WEATHER])
    server.http.post(f"/api/sessions/{asked.session}/fork", json={}).raise_for_status()  # its entries stay
    path = f"/v1/responses/{asked['id']}" if deleted == "response" else f"/api/sessions/{asked.session}"
    server.http.delete(path).raise_for_status()
    unknown = [{"type": "function_call_output", "call_id": "unknown", "output": "rain"}]
    reply = server.post(
        input=asked.outputs("rain") if answers_its_call else unknown, previous_response_id=asked["id"]
    )
    assert error_of(reply) == (400, "previous_response_not_found")
    assert len(provider.requests) == 1


def test_input_items_in_pages_and_both_orders(server, provider):
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]))
    asked = server.ask("weather?", tools=[WEATHER])
    answered = server.ask(
        [*asked.outputs("rain"), user([image(png())]), *(user(f"m{n}") for n in range(4))], asked
    )
    listing = server.sdk.responses.input_items.list
    items = list(listing(answered["id"], order="asc", limit=2))
    assert [item.type for item in items] == ["function_call_output", *["message"] * 5]
    assert (items[0].output, items[1].content[0].image_url) == ("rain", image(png())["image_url"])
    assert list(listing(answered["id"], limit=4)) == items[::-1]
    with pytest.raises(openai.BadRequestError, match="after"):
        listing(answered["id"], after="msg_nothing")


def test_references_stand_for_items_with_their_signatures(serve, provider):
    server = serve(wire="anthropic")
    provider.script(Reply("Looking.", [Call("weather", {"city": "Oslo"})], reasoning="Hmm."))
    asked = server.ask("weather?", tools=[WEATHER], reasoning={"effort": "low"})
    [question] = server.get(f"/v1/responses/{asked['id']}/input_items")["data"]
    references = [
        {"id": question["id"]},
        *({"type": "item_reference", "id": item["id"]} for item in asked["output"]),
    ]
    server.ask(
        [*references, *asked.outputs("rain")], tools=[WEATHER], reasoning={"effort": "low"}, store=False
    )
    assert [block["type"] for block in provider.requests[-1].messages[1]["content"]] == [
        "thinking",
        "text",
        "tool_use",
    ]
    missing = server.post(input=[{"id": "msg_gone"}])
    assert (missing.status_code, missing.json()["error"]["param"]) == (404, "input[0].id")


def test_counting_tokens_calls_no_model(server, provider):
    first = server.ask("word " * 400)
    count = server.sdk.responses.input_tokens.count
    chained = count(previous_response_id=first["id"], input="and more").input_tokens
    assert count(input="and more").input_tokens < 50 and len(provider.requests) == 1
    assert chained == pytest.approx(server.ask("and more", first)["usage"]["input_tokens"], rel=0.05)


def file(name, data, prefix=""):
    return {"type": "input_file", "filename": name, "file_data": prefix + base64.b64encode(data).decode()}


def test_files_of_text_become_text_and_others_go_as_files(server, provider):
    pdf = file("a.pdf", b"%PDF-1.7 \xff", "data:application/pdf;base64,")
    answer = server.ask([user([file("a.csv", "\ufeffa,é\r\n".encode("utf-16")), pdf])])
    text, sent = provider.requests[-1].messages[0]["content"]
    assert ("a,é" in text["text"], sent["file"]["file_data"]) == (True, pdf["file_data"])
    assert (
        server.sdk.responses.input_items.list(answer["id"]).data[0].content[1].file_data == pdf["file_data"]
    )
    refused = server.post(input=[user([{"type": "input_file", "file_id": "file-1"}])])
    assert refused.json()["error"]["param"] == "input[0].content[0].file_id"


def test_the_stream_helper(server, provider):
    provider.script(Reply("Looking.", [Call("weather", {"city": "Oslo"})], reasoning="Hmm.", chunk=3))
    with server.sdk.responses.stream(model="m", input="weather?", tools=[WEATHER]) as stream:
        final = stream.get_final_response()
    assert [item.type for item in final.output] == ["reasoning", "message", "function_call"]
