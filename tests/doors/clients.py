"""Clients that hold their own history and send all of it each time, one for each door, on the official SDKs."""

import json
from copy import deepcopy
from dataclasses import dataclass

import anthropic

from tests.support.helpers import WEATHER, user

SCHEMA = WEATHER["parameters"]


@dataclass
class Said:
    """An answer. `calls` are ids, names and arguments."""

    text: str
    calls: list
    session: str | None
    body: dict


class Client:
    """`fields` go into every request, and `system` is the system prompt."""

    def __init__(self, server, system=None, name=None, **fields):
        self.server, self.system, self.fields = server, system, fields
        self.headers = {"X-Session-Id": name} if name else {}
        self.history, self.has_tools = [], False

    def say(self, content, **how):
        self.history.append(user(content))
        return self.send(**how)

    def copy(self, length=None):
        twin = type(self)(self.server, self.system, **self.fields)
        twin.headers, twin.has_tools, twin.history = (
            self.headers,
            self.has_tools,
            deepcopy(self.history[:length]),
        )
        return twin

    def post(self, headers=None, **fields):
        """Without an SDK, and without adding to the history."""
        return self.server.http.post(
            self.path, json=self.body() | fields, headers=self.headers | (headers or {})
        )


class ChatClient(Client):
    path = "/v1/chat/completions"

    def body(self):
        opening = [{"role": "system", "content": self.system}] if self.system else []
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]
        body = {"model": "scripted", "messages": [*opening, *self.history]}
        return body | ({"tools": tools} if self.has_tools else {}) | self.fields

    def for_end_user(self, name):
        self.fields["user"] = name

    def think(self):
        self.fields["reasoning_effort"] = "low"

    def send(self, stream=False):
        completions, body = self.server.sdk.chat.completions, self.body() | {"extra_headers": self.headers}
        if stream:
            with completions.stream(**body, stream_options={"include_usage": True}) as events:
                done, headers = events.get_final_completion(), events._response.headers
        else:
            raw = completions.with_raw_response.create(**body)
            done, headers = raw.parse(), raw.headers
        message = done.choices[0].message
        calls = [(each.id, each.function.name, each.function.arguments) for each in message.tool_calls or ()]
        kept = {"role": "assistant", "content": message.content}
        if calls:
            kept["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id, name, arguments in calls
            ]
        self.history.append(kept)
        calls = [(id, name, json.loads(arguments)) for id, name, arguments in calls]
        return Said(message.content or "", calls, headers.get("x-session-id"), done.to_dict(warnings=False))

    def answer(self, said, *outputs, **how):
        for (call_id, *_), output in zip(said.calls, outputs, strict=True):
            self.history.append({"role": "tool", "tool_call_id": call_id, "content": output})
        return self.send(**how)


class MessagesClient(Client):
    path = "/v1/messages"
    keeps_thinking = False

    @property
    def sdk(self):
        return anthropic.Anthropic(
            base_url=self.server.url,
            api_key=self.server.sdk.api_key,
            max_retries=0,
            http_client=self.server.http,
            _strict_response_validation=True,
        )

    def body(self):
        body = {"model": "scripted", "max_tokens": 2000, "messages": list(self.history)}
        body |= {"system": self.system} if self.system else {}
        return (
            body
            | ({"tools": [{"name": "weather", "input_schema": SCHEMA}]} if self.has_tools else {})
            | self.fields
        )

    def for_end_user(self, name):
        self.fields["metadata"] = {"user_id": name}

    def think(self):
        self.fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}

    def send(self, stream=False):
        body = self.body() | {"extra_headers": self.headers}
        if stream:
            with self.sdk.messages.stream(**body) as events:
                done, headers = events.get_final_message(), events.response.headers
        else:
            raw = self.sdk.messages.with_raw_response.create(**body)
            done, headers = raw.parse(), raw.headers
        blocks = done.to_dict(exclude_none=True, warnings=False)["content"]
        kept = [each for each in blocks if self.keeps_thinking or "thinking" not in each["type"]]
        self.history.append({"role": "assistant", "content": kept})
        calls = [(each["id"], each["name"], each["input"]) for each in blocks if each["type"] == "tool_use"]
        text = "".join(each.get("text", "") for each in blocks)
        return Said(text, calls, headers.get("x-session-id"), done.to_dict(warnings=False))

    def answer(self, said, *outputs, **how):
        pairs = zip(said.calls, outputs, strict=True)
        results = [
            {"type": "tool_result", "tool_use_id": call[0], "content": output} for call, output in pairs
        ]
        return self.say(results, **how)


class ResponsesClient(Client):
    path = "/v1/responses"

    def body(self):
        opening = [{"role": "system", "content": self.system}] if self.system else []
        body = {"model": "scripted", "input": [*opening, *self.history]}
        return body | ({"tools": [WEATHER]} if self.has_tools else {}) | self.fields

    def for_end_user(self, name):
        self.fields["safety_identifier"] = name

    def think(self):
        self.fields["reasoning"] = {"effort": "low"}

    def send(self, stream=False):
        done = self.server.ask(**self.body(), stream=stream, headers=self.headers)
        assert done["status"] == "completed", done["error"]
        self.history += [{"role": "assistant", "content": done.text}] if done.text else []
        self.history += [
            {name: each[name] for name in ("type", "call_id", "name", "arguments")} for each in done.calls
        ]
        calls = [(each["call_id"], each["name"], json.loads(each["arguments"])) for each in done.calls]
        return Said(done.text, calls, done.session, done)

    def answer(self, said, *outputs, **how):
        self.history += said.body.outputs(*outputs)
        return self.send(**how)


CLIENTS = {"chat": ChatClient, "messages": MessagesClient, "responses": ResponsesClient}


def texts_in(server, session):
    return [each["text"] for each in server.entries(session) if each["kind"] in ("user", "assistant")]


def assert_billed_exactly(server, provider, session=None):
    total = server.usage(**{"session": session} if session else {})
    assert {name: total[name] for name in vars(provider.billed)} == vars(provider.billed)
