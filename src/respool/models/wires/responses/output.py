"""The items of a reply, each writing itself into the draft from its deltas and its final form."""

from abc import ABC, abstractmethod
from collections import defaultdict

from respool.models.draft import Draft, DraftPart, PartKind
from respool.models.wires.base import other_fields
from respool.safe_json import JsonObject, as_objects, as_text

_SECTION_BREAK = "\n\n"


class ItemReader(ABC):
    def __init__(self, draft: Draft, opening: JsonObject) -> None:
        self.id = opening.get("id")
        self.is_done = False
        self._draft = draft
        self._streamed: defaultdict[PartKind, list[str]] = defaultdict(list)
        self._begin(opening)

    def add(self, kind: PartKind, piece: str, section: object = None) -> None:
        if piece:
            self._streamed[kind].append(piece)
            self._write(kind, piece)

    def finish(self, final: JsonObject) -> None:
        if not self.is_done:
            self.is_done = True
            self._finish(final)

    def _complete(self, kind: PartKind, whole: str) -> None:
        """Add what the deltas left out. Some servers send none."""
        streamed = "".join(self._streamed[kind])
        if whole.startswith(streamed) and (rest := whole[len(streamed) :]):
            self._write(kind, rest)

    @abstractmethod
    def _begin(self, opening: JsonObject) -> None: ...

    @abstractmethod
    def _write(self, kind: PartKind, piece: str) -> None: ...

    @abstractmethod
    def _finish(self, final: JsonObject) -> None: ...


def _reader_for(draft: Draft, opening: JsonObject) -> ItemReader:
    match opening.get("type"):
        case "message":
            return _MessageReader(draft, opening)
        case "function_call":
            return _CallReader(draft, opening)
        case _:
            return _OpaqueReader(draft, opening)


class _MessageReader(ItemReader):
    def _begin(self, opening: JsonObject) -> None:
        self._parts: dict[PartKind, DraftPart] = {}
        self._extra: JsonObject = {}
        self._keep(opening)

    def _write(self, kind: PartKind, piece: str) -> None:
        if kind not in self._parts:
            self._parts[kind] = self._draft.begin(kind)
            self._parts[kind].extra = self._extra
        self._draft.append(self._parts[kind], piece)

    def _finish(self, final: JsonObject) -> None:
        self._keep(final)
        content = as_objects(final.get("content"))
        self._complete("text", "".join(as_text(part.get("text")) for part in content))
        self._complete("refusal", "".join(as_text(part.get("refusal")) for part in content))
        if text := self._parts.get("text"):
            text.annotations = [each for part in content for each in as_objects(part.get("annotations"))]

    def _keep(self, fields: JsonObject) -> None:
        self._extra.update(other_fields(fields, "type", "role", "status", "content"))


class _CallReader(ItemReader):
    """It joins the draft once it has a name, which some servers give only at the end."""

    def _begin(self, opening: JsonObject) -> None:
        self._part: DraftPart | None = None
        if name := as_text(opening.get("name")):
            self._keep(name, opening)

    def _write(self, kind: PartKind, piece: str) -> None:
        if self._part:
            self._draft.append(self._part, piece)

    def _finish(self, final: JsonObject) -> None:
        self._keep(as_text(final.get("name")) or "unnamed", final)
        self._complete("call", as_text(final.get("arguments")))

    def _keep(self, name: str, fields: JsonObject) -> None:
        if self._part is None:
            self._part = self._draft.begin_call(name, as_text(fields.get("call_id")) or None)
            self._draft.append(self._part, "".join(self._streamed["call"]))
        self._part.extra |= other_fields(fields, "type", "status", "call_id", "name", "arguments")


class _OpaqueReader(ItemReader):
    """Reasoning, or an item of a type that we do not know. It is kept whole, and only in its final form."""

    def _begin(self, opening: JsonObject) -> None:
        self._part = self._draft.begin("reasoning")
        self._section: object = None

    def add(self, kind: PartKind, piece: str, section: object = None) -> None:
        if piece:
            opens_section = self._streamed[kind] and section != self._section
            self._section = section
            super().add(kind, _SECTION_BREAK + piece if opens_section else piece)

    def _write(self, kind: PartKind, piece: str) -> None:
        self._draft.append(self._part, piece)

    def _finish(self, final: JsonObject) -> None:
        self._part.extra = final if final.get("type") else {}
        if final.get("type") == "reasoning":
            sections = as_objects(final.get("content")) + as_objects(final.get("summary"))
            texts = filter(None, (as_text(section.get("text")) for section in sections))
            self._complete("reasoning", _SECTION_BREAK.join(texts))
