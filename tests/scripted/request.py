"""A model request as the provider saw it, read the same way on every wire."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from .usage import Usage

IMAGE_TYPES = ("image", "image_url", "input_image")
SYSTEM_ROLES = ("system", "developer")

# The fields that a model reads, on any wire. Ids, signatures and image data are not among them.
PROMPT_FIELDS = frozenset(
    {"content", "text", "refusal", "output"}
    | {"reasoning", "reasoning_content", "thinking", "summary"}
    | {"tool_calls", "function", "name", "arguments"}
)


@dataclass
class Request:
    wire: str  # "chat", "anthropic", "responses" or "google"
    headers: Mapping[str, str] = field(repr=False)  # case-insensitive
    raw: bytes = field(repr=False)
    body: dict = field(default_factory=dict)  # empty when `raw` is not a JSON object
    refused: str | None = None
    input_tokens: int = 0
    billed: Usage = field(default_factory=Usage)  # the usage sent out for it so far
    disconnected: bool = False
    in_path: dict = field(default_factory=dict)  # Google names the model and the method there

    @property
    def model(self):
        return self.body.get("model", self.in_path.get("model"))

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or self.in_path.get("method") == "streamGenerateContent"

    @property
    def messages(self):
        if self.wire == "google":
            return list(_of_google(self.body))
        messages = self.body.get("input" if self.wire == "responses" else "messages", [])
        if self.wire == "responses" and isinstance(messages, str):
            return [{"role": "user", "content": messages}]
        return messages

    @property
    def system(self):
        inline = [message for message in self.messages if message.get("role") in SYSTEM_ROLES]
        return "\n".join(texts([self._instructions, inline]))

    @property
    def text(self):
        return "\n".join(texts([self._instructions, self.messages]))

    @property
    def images(self):
        return [part for part in objects(self.messages) if part.get("type") in IMAGE_TYPES]

    @property
    def _instructions(self):
        return self.body.get("instructions" if self.wire == "responses" else "system")


def _of_google(body):
    """Its contents, as the chat wire's messages."""
    for content in [body.get("systemInstruction", {}) | {"role": "system"}, *body["contents"]]:
        parts = [
            {"type": "image"} if "inlineData" in part else {"text": part.get("text") or json.dumps(part)}
            for part in content.get("parts", [])
        ]
        yield {"role": content["role"].replace("model", "assistant"), "content": parts}


def texts(value):
    """Every string under `value` that a model would read, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in PROMPT_FIELDS:
                yield from texts(item)
            elif key == "input":
                yield json.dumps(item, ensure_ascii=False)


def objects(value):
    """Every message and content part under `value`, those inside tool results included."""
    if isinstance(value, list):
        for item in value:
            yield from objects(item)
    elif isinstance(value, dict):
        yield value
        yield from objects(value.get("content"))
        yield from objects(value.get("output"))
