"""Tools that are no plain functions, and every form of `tool_choice`."""

import pytest

from tests.scripted import Call, Raw, Reply
from tests.support.helpers import WEATHER, contents, user
from tests.support.native import Session, error_of
from tests.tools.test_mcp import COMMAND

PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "regex", "definition": "a+"},
}
SPACE = {"type": "namespace", "name": "sky", "description": "The sky.", "tools": [WEATHER, PATCH]}
SEARCH = {"type": "web_search"}
CALC = {"type": "mcp", "server_label": "calc", "allowed_tools": ["add", "fail"]}
ADD = Call("calc__add", {"a": 2, "b": 3})


def kinds(answer):
    return [item["type"] for item in answer["output"]]


def offered(request):
    return [tool["function"]["name"] for tool in request.body.get("tools", ())]


@pytest.mark.parametrize("store", [True, False])
def test_custom_and_namespaced_tools(store, stream, server, provider):
    provider.script(Reply(calls=[Call("patch", {"input": "aaa"}), Call("sky__weather", {"city": "Oslo"})]))
    given = [{"type": "additional_tools", "role": "developer", "tools": [SPACE]}, user("go")]
    answer = server.ask(given, tools=[PATCH], store=store, stream=stream)
    custom, function = answer["output"]
    assert (custom["input"], function["name"], function["namespace"]) == ("aaa", "weather", "sky")
    assert offered(provider.requests[-1]) == ["patch", "sky__weather", "sky__patch"]
    outputs = [
        {"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "done"},
        *answer.outputs("rain"),
    ]
    server.ask(outputs, answer) if store else server.ask([*given, *answer["output"], *outputs], store=False)
    assert [call["function"]["name"] for call in provider.requests[-1].messages[1]["tool_calls"]] == [
        "patch",
        "sky__weather",
    ]


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ({"type": "custom", "name": "patch"}, {"type": "function", "function": {"name": "patch"}}),
        (
            {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "weather"}]},
            "required",
        ),
    ],
)
def test_a_choice_reaches_the_model_and_is_repeated(choice, sent, server, provider):
    answer = server.ask("go", tools=[WEATHER, PATCH], tool_choice=choice)
    assert (answer["tool_choice"], provider.requests[-1].body["tool_choice"]) == (choice, sent)
    assert server.get(f"/v1/responses/{answer['id']}") == answer


def test_a_call_outside_the_allowed_tools_never_reaches_the_client(server, provider, stream):
    provider.script(
        Reply(calls=[Call("patch", {"input": "a"})]), Reply(calls=[Call("weather", {"city": "Oslo"})])
    )
    choice = {"type": "allowed_tools", "tools": [{"type": "function", "name": "weather"}]}
    answer = server.ask("go", tools=[WEATHER, PATCH], tool_choice=choice, stream=stream)
    assert (kinds(answer), offered(provider.requests[0])) == (["function_call"], ["weather"])


def test_a_hosted_tool_is_dropped_or_refused_on_other_wires(server, provider):
    answer = server.ask("go", tools=[SEARCH, WEATHER, {"type": "local_shell"}])
    assert (answer.warnings, offered(provider.requests[-1])) == (
        ["unsupported_tool_dropped", "hosted_tool_dropped"],
        ["weather"],
    )
    for choice in ("required", SEARCH):
        reply = server.post(input="go", tools=[SEARCH], tool_choice=choice)
        assert (reply.status_code, reply.json()["error"]["param"], "web_search" in reply.text) == (
            400,
            "tool_choice",
            True,
        )


def test_a_hosted_tool_passes_through_on_the_responses_wire(serve, provider, stream):
    server = serve(wire="responses")
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "q"},
    }
    said = {
        "type": "message",
        "id": "m_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Found."}],
    }
    frames = [
        {"type": "response.output_item.done", "output_index": n, "item": item}
        for n, item in enumerate([search, said])
    ]
    provider.script(
        Raw(
            [
                *frames,
                {"type": "response.completed", "response": {"status": "completed", "output": [search, said]}},
            ]
        )
    )
    answer = server.ask("go", tools=[SEARCH], stream=stream)
    assert (provider.requests[-1].body["tools"], kinds(answer)) == ([SEARCH], ["web_search_call", "message"])
    assert server.ask([user("go"), *answer["output"], user("more")], store=False)["status"] == "completed"


@pytest.fixture
def calc(serve):
    return serve(mcp={"calc": {"command": COMMAND}})


def test_a_servers_instructions_reach_the_model_with_its_tools(serve, provider):
    calc = serve(mcp={"calc": {"command": COMMAND, "env": {"INSTRUCTIONS": "Add before you repeat."}}})
    assert calc.ask("go", tools=[CALC], instructions="Be brief.")["instructions"] == "Be brief."
    Session.create(calc).do("/runs", input="go", wait=True)
    calc.ask("go")
    assert ["Add before you repeat." in each.system for each in provider.requests] == [True, True, False]
    assert provider.requests[0].system.startswith("Be brief.")


def test_mcp_tools_run_here(calc, provider, stream):
    provider.script(Reply("Adding.", [ADD, Call("calc__fail")], chunk=3), Reply("It is 5.", chunk=3))
    tool = CALC | {"require_approval": "never", "server_url": "http://127.0.0.1/secret", "headers": {}}
    choice = {"type": "mcp", "server_label": "calc", "name": "add"}
    answer = calc.ask("go", tools=[tool], tool_choice=choice, stream=stream, background=stream)
    assert kinds(answer) == ["message", "mcp_call", "mcp_call", "message"]
    assert answer.warnings == ["mcp_url_ignored:calc"]
    assert (answer["output"][1]["output"], answer["output"][2]["status"], "secret" in str(answer)) == (
        "5",
        "failed",
        False,
    )
    assert (offered(provider.requests[0]), provider.requests[1].body["tool_choice"]) == (
        ["calc__add", "calc__fail"],
        "auto",
    )
    assert calc.get(f"/v1/responses/{answer['id']}") == answer
    if stream:
        assert [
            each.to_dict(mode="json") for each in calc.sdk.responses.retrieve(answer["id"], stream=True)
        ] == answer.events
    calc.ask([user("go"), *answer["output"], user("more")], store=False)
    assert [each["role"] for each in provider.requests[-1].messages] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
    ]


@pytest.mark.parametrize("store", [True, False])
def test_an_mcp_call_waits_for_approval(store, calc, provider, stream):
    provider.script(Reply(calls=[ADD, ADD]))
    options = {"tools": [CALC], "store": store, "stream": stream}
    asked = calc.ask("go", **options)
    assert kinds(asked) == ["mcp_approval_request"] * 2
    answers = [
        {
            "type": "mcp_approval_response",
            "approval_request_id": item["id"],
            "approve": approve,
            "reason": "Once is enough.",
        }
        for item, approve in zip(asked["output"], (True, False), strict=True)
    ]
    history = [user("go"), *asked["output"], *answers]
    done = calc.ask(answers, asked, **options) if store else calc.ask(history, **options)
    assert (kinds(done), done["output"][0]["approval_request_id"]) == (
        ["mcp_call", "message"],
        asked["output"][0]["id"],
    )
    results = [each["content"] for each in provider.requests[-1].messages[2:]]
    assert (results[0], "Once is enough." in results[1]) == ("5", True)
    if store:
        assert calc.get(f"/v1/responses/{done['id']}") == done
        assert calc.post(input=answers, previous_response_id=done["id"], tools=[CALC]).status_code == 400
    again = calc.ask([*history, *done["output"], user("more")], tools=[CALC], store=False)
    assert (kinds(again), provider.requests[-1].messages[2]["content"]) == (["message"], "5")


def test_only_servers_in_the_config_and_their_rules_hold(serve, provider):
    rules = [{"tool": "calc__fail", "action": "deny"}, {"tool": "calc__add", "action": "ask"}]
    server = serve(mcp={"calc": {"command": COMMAND}}, tools={"rules": rules})
    assert error_of(server.post(input="go", tools=[CALC | {"server_label": "other"}])) == (
        400,
        "mcp_server_not_found",
    )
    provider.script(Reply(calls=[ADD]))
    answer = server.ask("go", tools=[CALC | {"require_approval": "never"}])
    assert (kinds(answer), offered(provider.requests[-1])) == (["mcp_approval_request"], ["calc__add"])


def test_max_tool_calls_counts_across_steps_and_spares_the_clients_own(server, provider):
    first, search = server.ask("The lighthouse is red."), Call("history_search", {"query": "lighthouse"})
    provider.script(Reply(calls=[search]), Reply(calls=[search, search, Call("weather", {"city": "Oslo"})]))
    answer = server.ask(
        "Which colour?", first, tools=[{"type": "respool:history"}, WEATHER], max_tool_calls=2
    )
    assert [item["status"] for item in answer["output"]] == ["completed", "completed", "failed", "completed"]
    assert "`max_tool_calls` is 2" in answer["output"][2]["error"]["content"]
    assert (answer["max_tool_calls"], answer.warnings) == (2, [])


def test_an_approval_among_a_conversations_items_leaves_its_call_open(calc, provider):
    provider.script(Reply(calls=[ADD]))
    conversation = calc.sdk.conversations.create().id
    [asked] = calc.ask("go", tools=[CALC], conversation=conversation)["output"]
    yes = {"type": "mcp_approval_response", "approval_request_id": asked["id"], "approve": True}
    path = f"/v1/conversations/{conversation}/items"
    for items in ([yes | {"approval_request_id": "mcpr_other"}], [yes, user("more")]):
        assert calc.http.post(path, json={"items": items}).status_code == 400
    calc.do(path, items=[yes])

    # From here on, as a client that sends all of its own items again.
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]))
    options = {"tools": [CALC, WEATHER], "conversation": conversation}
    ran = calc.ask([user("go"), yes], **options)
    calc.ask([user("go"), yes, *ran.outputs("rain")], **options)
    assert contents(provider.requests[-1]) == ["go", "", "5", "", "rain"]


def test_history_tools_and_the_bound_on_steps(server, provider):
    first, search = (
        server.ask("The lighthouse is red."),
        Reply(calls=[Call("history_search", {"query": "lighthouse"})]),
    )
    provider.script(search)
    answer = server.ask("Which colour?", first, tools=[{"type": "respool:history"}])
    assert (answer["output"][0]["server_label"], "is red" in answer["output"][0]["output"]) == (
        "respool",
        True,
    )
    provider.respond = lambda request: search
    assert server.ask("Again?", first, tools=[{"type": "respool:history"}])["error"]["type"] == "step_limit"
