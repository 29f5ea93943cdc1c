"""A background request in its stored form. Input joins the tree only with its answer, so until then it is here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter

from respool.history.entries import Message, all_blobs
from respool.history.parts import Blob
from respool.history.runs import Notice
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.responses.request import ResponseRequest, ToolServer
from respool.sessions.responses.start import Placed

_Messages = tuple[Annotated[Message, Field(discriminator="kind")], ...]


@dataclass(frozen=True, slots=True)
class SavedRequest:
    """What a request holds besides its run's settings. The next release reads it, so a new field needs a default.

    `sent` is a history as its client resent it, and `is_indexed` says that the answer is to be found by its digest.
    `context` is what the model is shown before `inputs`, where that is not the tree's.
    `private` are the labels of the servers for which the request brought credentials, which are never stored.
    """

    inputs: _Messages
    sent: _Messages
    is_indexed: bool
    context: _Messages | None
    servers: tuple[ToolServer, ...]
    private: tuple[str, ...]
    compaction: CompactionPolicy
    end_user: str | None
    warnings: tuple[Notice, ...]

    def blobs(self) -> Iterator[Blob]:
        for message in (*self.inputs, *self.sent, *(self.context or ())):
            yield from all_blobs(message)


_BLOBS = TypeAdapter(dict[str, bytes], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


@cache
def _request_adapter() -> TypeAdapter[SavedRequest]:
    """Slow to build, and only a background response needs it."""
    return TypeAdapter(SavedRequest)


def saved_form(request: ResponseRequest, placed: Placed, warnings: list[Notice]) -> SavedRequest:
    return SavedRequest(
        inputs=tuple(placed.messages),
        sent=tuple(placed.resent.messages),
        is_indexed=placed.resent.digest is not None,
        context=None if placed.has_tree_context else placed.context.messages,
        servers=tuple(replace(server, headers=None, url=None) for server in request.servers),
        private=tuple(server.label for server in request.servers if server.headers),
        compaction=request.compaction,
        end_user=request.end_user,
        warnings=tuple(warnings),
    )


def encode(saved: SavedRequest) -> Blob:
    """Two lines of JSON: the request, and its images and files. So no blob has to be kept for it."""
    data = {blob.hash: blob.data for blob in saved.blobs() if blob.data is not None}
    return Blob.of(_request_adapter().dump_json(saved) + b"\n" + _BLOBS.dump_json(data))


def decode(encoded: bytes) -> SavedRequest:
    request, _, blobs = encoded.partition(b"\n")
    saved, data = _request_adapter().validate_json(request), _BLOBS.validate_json(blobs)
    for blob in saved.blobs():
        blob.data = data.get(blob.hash)
    return saved
