"""What erasing leaves of an entry. Its place, its ids and its calls' pairing stay, so every request stays valid."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any
from urllib.parse import quote, quote_plus

import orjson

from respool.history.entries import AssistantMessage, Compaction, Entry, Message, ToolResult, UserMessage
from respool.history.items import with_ids
from respool.history.parts import Blob, File, InputPart, OutputPart, Reasoning, Refusal, Text, ToolCall

ERASED = "[erased]"
# No route has this id, so nothing opaque in such a message is replayed anywhere.
NO_ROUTE = "unsigned"

# A shorter piece of a secret tells little, and would often be there by chance.
_LEAST_FRAGMENT = 6
# Where a title, an excerpt or an abridged text leaves something out.
_CUT = re.compile(r"(\s?\[… [^\]]{1,120} …\]\s?|…)")
# No text holds this, not even one that was decoded from arbitrary bytes.
_GAP = "\ud800"


class Secret:
    """A string to erase, with the spellings that it takes in JSON, in a URL and on one line."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._plain = {text, " ".join(text.split())}
        lines = {*self._plain, text.replace("\n", "\r\n"), text.replace("\r\n", "\n")}
        escaped = {spelling for each in lines for spelling in _in_json(each)}
        twice = {json.dumps(each, ensure_ascii=False)[1:-1] for each in escaped}
        spellings = {*lines, *escaped, *twice, quote(text, safe=""), quote_plus(text)}
        self._spellings = sorted(spellings, key=lambda each: (-len(each), each))

    def is_in(self, text: str) -> bool:
        return self.out_of(text) != text

    def out_of(self, text: str) -> str:
        """`text` without the secret, or a piece of it that a cut has left."""
        text = text.replace(ERASED, _GAP)
        for spelling in self._spellings:
            text = text.replace(spelling.replace(ERASED, _GAP), _GAP)
        pieces = _CUT.split(text) if "…" in text else [text]
        for cut in range(1, len(pieces), 2):
            for whole in self._plain:
                pieces[cut - 1] = _without_start_of(whole, pieces[cut - 1])
                if pieces[cut] != "…":
                    pieces[cut + 1] = _without_start_of(whole[::-1], pieces[cut + 1][::-1])[::-1]
        return "".join(pieces).replace(_GAP, ERASED)

    def out_of_bytes(self, data: bytes) -> bytes:
        return self.out_of(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def out_of_json(self, text: str) -> str:
        """JSON stays JSON, however it escapes the secret. Other text is taken as it is."""
        try:
            value = orjson.loads(text)
            left = self._out_of_value(value)
            return text if left == value else orjson.dumps(left).decode()
        except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return self.out_of(text)

    def _out_of_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.out_of(name): self._out_of_value(each) for name, each in value.items()}
        if isinstance(value, list):
            return [*map(self._out_of_value, value)]
        if isinstance(value, str):
            return self.out_of(value)
        return ERASED if type(value) in (int, float) and self.text in str(value) else value


def without(message: Message, secret: Secret) -> Message:
    """The message without a string. Its blobs must be loaded. An image or a document that holds it goes whole."""
    if isinstance(message, AssistantMessage):
        step = replace(message, parts=tuple(_output_without(part, secret) for part in message.parts))
        opaque = [message.extra, *(part.extra for part in message.parts if not isinstance(part, Refusal))]
        return unsigned(step) if step != message or _holds(opaque, secret) else message
    left = replace(message, parts=tuple(_input_without(part, secret) for part in message.parts))
    return _with_whole_erased(left, secret) if isinstance(left, ToolResult) else left


def emptied(entry: Entry, item_ids: Collection[str] | None = None) -> Message:
    """A message without its content or, of a step, without that of some of its items."""
    message, named = entry.body, with_ids(entry).body
    if isinstance(message, UserMessage):
        return replace(message, parts=(Text(ERASED),))
    if isinstance(message, ToolResult):
        return replace(message, parts=(Text(ERASED),), whole=None)
    assert isinstance(message, AssistantMessage) and isinstance(named, AssistantMessage)
    ids = [part.id for part in named.parts]
    parts = tuple(
        _emptied_part(part, is_first=ids.index(ids[n]) == n)
        if item_ids is None or ids[n] in item_ids
        else part
        for n, part in enumerate(message.parts)
    )
    return unsigned(replace(message, parts=parts))


def unsigned(step: AssistantMessage) -> AssistantMessage:
    """The step without what its provider signed or encrypted, which covers, and may repeat, all before it."""
    parts = tuple(part if isinstance(part, Refusal) else replace(part, extra=None) for part in step.parts)
    if step.extra is None and parts == step.parts:
        return step
    return replace(step, parts=parts, extra=None, route=step.route and NO_ROUTE)


def voided(compaction: Compaction) -> Compaction:
    """No context uses it any more, so the turns that it covered are shown again, or summarised anew."""
    return replace(compaction, summary="", changed_files=(), is_erased=True)


def _in_json(text: str) -> set[str]:
    """PHP escapes slashes, and Go the characters of HTML."""
    spellings = {json.dumps(text, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)}
    as_in_go = {ord(each): f"\\u{ord(each):04x}" for each in "<>&"}
    return {form for each in spellings for form in (each, each.replace("/", "\\/"), each.translate(as_in_go))}


def _without_start_of(whole: str, text: str) -> str:
    """`text` without the start of `whole` that it ends in."""
    at = max(len(text) - len(whole), 0)
    while len(whole) > _LEAST_FRAGMENT and (at := text.find(whole[:_LEAST_FRAGMENT], at)) >= 0:
        if whole.startswith(text[at:]):
            return text[:at] + _GAP
        at += 1
    return text


def _holds(value: object, secret: Secret) -> bool:
    """Whether any string in some JSON value does."""
    if isinstance(value, dict):
        return _holds([*value, *value.values()], secret)
    if isinstance(value, list | tuple):
        return any(_holds(each, secret) for each in value)
    return isinstance(value, str) and secret.is_in(value)


def _input_without(part: InputPart, secret: Secret) -> InputPart:
    if isinstance(part, Text):
        return _text_without(part, secret)
    is_in_bytes = part.blob is not None and secret.out_of_bytes(part.blob.read()) != part.blob.read()
    if is_in_bytes or secret.is_in(part.url or ""):
        return Text(ERASED)
    return replace(part, name=secret.out_of(part.name)) if isinstance(part, File) else part


def _output_without(part: OutputPart, secret: Secret) -> OutputPart:
    match part:
        case Text():
            return _text_without(part, secret)
        case ToolCall():  # a secret may also span several values, and a wire mends what is then no JSON
            return replace(part, arguments=secret.out_of(secret.out_of_json(part.arguments)))
        case Reasoning() if _holds(part.hosted, secret):
            return replace(part, text=secret.out_of(part.text), hosted=None)
        case _:
            return replace(part, text=secret.out_of(part.text))


def _text_without(part: Text, secret: Secret) -> Text:
    """Annotations point into the text as it was."""
    left = replace(
        part, text=secret.out_of(part.text), filename=part.filename and secret.out_of(part.filename)
    )
    return replace(left, annotations=None) if left != part or _holds(part.annotations, secret) else part


def _with_whole_erased(result: ToolResult, secret: Secret) -> ToolResult:
    """The excerpt names the whole output by its hash, so it gets the new one."""
    old = result.whole
    if old is None or (new := Blob.of(secret.out_of_bytes(old.read()))) == old:
        return result
    parts = tuple(
        replace(part, text=part.text.replace(old.handle, new.handle)) if isinstance(part, Text) else part
        for part in result.parts
    )
    return replace(result, parts=parts, whole=new)


def _emptied_part(part: OutputPart, *, is_first: bool) -> OutputPart:
    """Several parts may make up one item, which says only once that it was erased."""
    match part:
        case ToolCall():
            return replace(part, arguments="{}")
        case Reasoning():
            return replace(part, text="", hosted=None)
        case _:
            return Text(ERASED if is_first else "", part.id)
