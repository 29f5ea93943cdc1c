"""A bad request gets a 4xx that names the field, and leaves nothing behind."""

import pytest

from tests.scripted import Failure
from tests.support.helpers import WEATHER, user

CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
BAD_FIELDS = [
    ({"input": None}, "input"),
    ({"input": ""}, "input"),
    ({"input": 5}, "input"),
    ({"input": [5]}, "input[0]"),
    ({"input": ["hi"]}, "input[0]"),
    ({"input": [{"type": "hologram"}]}, "input[0]"),
    ({"input": [{"type": ["message"]}]}, "input[0]"),
    ({"input": [{"role": "robot", "content": "hi"}]}, "input[0].role"),
    ({"input": [{"role": "user"}]}, "input[0].content"),
    ({"input": [user([{"type": "input_text", "text": 5}])]}, "input[0].content[0].text"),
    (
        {"input": [user([{"type": "input_image", "image_url": "file:///a.png"}])]},
        "input[0].content[0].image_url",
    ),
    (
        {"input": [user([{"type": "input_image", "image_url": "data:image/png;base64,%%"}])]},
        "input[0].content[0].image_url",
    ),
    ({"input": [user("a", id="same"), user("b", id="same")]}, "input[1].id"),
    ({"input": [{"type": "function_call_output", "call_id": "c", "output": "x"}]}, "input"),
    ({"input": [user("a"), CALL]}, "input"),
    ({"input": [CALL, CALL, user("a")]}, "input"),
    ({"model": 5}, "model"),
    ({"stream": "yes"}, "stream"),
    ({"temperature": "hot"}, "temperature"),
    ({"temperature": 3}, "temperature"),
    ({"max_output_tokens": 0}, "max_output_tokens"),
    ({"instructions": ["a"]}, "instructions"),
    ({"metadata": {str(n): "x" for n in range(17)}}, "metadata"),
    ({"tools": [{"type": "function"}]}, "tools[0].name"),
    ({"tools": [WEATHER, WEATHER]}, "tools[1].name"),
    ({"tools": [WEATHER], "tool_choice": {"type": "function", "name": "other"}}, "tool_choice"),
    ({"tool_choice": "sometimes"}, "tool_choice"),
    ({"text": {"format": {"type": "json_schema", "name": "x"}}}, "text.format.schema"),
    ({"previous_response_id": "resp_nope"}, "previous_response_id"),
    ({"previous_response_id": ""}, "previous_response_id"),
]
BAD_BODIES = [
    (b"", "required"),
    (b'{"input": ', "line 1, column 11"),
    (b"[]", "object"),
    (b'{"input": "\xff"}', "not UTF-8"),
    (b'{"input": "a", "temperature": NaN}', "NaN"),
    (b'{"input": "a", "temperature": 1e999}', "1e999"),
    (b'{"input": "a", "top_p": ' + b"9" * 5000 + b"}", "not a finite number"),
    (b'{"input": "a", "x": ' + b"[" * 100 + b"]" * 100 + b"}", "100 levels"),
    (b"[" * 100_000, "100 levels"),
]


def post_raw(server, body):
    return server.http.post("/v1/responses", content=body, headers={"content-type": "application/json"})


def test_a_bad_field_is_named(server, provider, subtests):
    for fields, param in BAD_FIELDS:
        with subtests.test(str(fields)):
            reply = server.post(**{"input": "hi"} | fields)
            error = reply.json()["error"]
            assert (reply.status_code, error["type"], error["param"]) == (400, "invalid_request_error", param)
            assert error.keys() == {"message", "type", "param", "code"}
    assert (server.stored(), provider.requests) == ({}, [])


def test_a_body_that_is_not_json_is_explained(server, subtests):
    for body, explanation in BAD_BODIES:
        with subtests.test(explanation):
            reply = post_raw(server, body)
            assert reply.status_code == 400
            assert explanation in reply.json()["error"]["message"]
    assert server.stored() == {}


def test_a_body_with_a_bom_and_nesting_up_to_the_limit_is_taken(server):
    schema = b'{"a":' * 96 + b"{}" + b"}" * 96
    body = (
        b'\xef\xbb\xbf{"input": "a",\r\n"tools": [{"type": "function", "name": "f", "parameters": %s}]}'
        % schema
    )
    response = post_raw(server, body).json()
    assert response["status"] == "completed"
    assert server.get(f"/v1/responses/{response['id']}") == response


@pytest.mark.parametrize(
    ("failure", "code", "param"),
    [
        (Failure(404, "The model `nope` does not exist", code="model_not_found"), "model_not_found", "model"),
        (Failure(400, "temperature is not supported with this model"), "provider_rejected", None),
    ],
)
def test_what_the_provider_refuses_is_the_callers_error(server, provider, stream, failure, code, param):
    provider.script(failure)
    reply = server.post({"Idempotency-Key": "k"}, input="hi", model="nope", stream=stream)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["param"]) == (400, code, param)
    assert failure.message in error["message"]
    assert server.stored() == {}


def test_unknown_routes_and_ids_answer_in_the_same_shape(server):
    for method, path, status in [
        ("GET", "/nope", 404),
        ("GET", "/v1/responses/resp_%00", 404),
        ("DELETE", "/v1/models", 405),
    ]:
        reply = server.http.request(method, path)
        assert (reply.status_code, reply.json()["error"].keys()) == (
            status,
            {"message", "type", "param", "code"},
        )
