"""Gzip for what a watching client loads: a page of entries, and then the event stream."""

import asyncio
import gzip
import re
import zlib

import orjson
from fastapi import Request, Response

_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:$|,|;\s*q=(?!0(?:\.0*)?\s*(?:$|,)))", re.IGNORECASE)
_HEADERS = {"content-encoding": "gzip", "vary": "accept-encoding"}

# A small hash table halves what each open stream holds, and costs next to nothing on short events.
_MEMORY_LEVEL = 5


def accepts_gzip(request: Request) -> bool:
    return _GZIP.search(request.headers.get("accept-encoding", "")) is not None


async def compressed_json(request: Request, content: object) -> Response:
    body = orjson.dumps(content)
    if not accepts_gzip(request):
        return Response(body, media_type="application/json")
    compressed = await asyncio.to_thread(gzip.compress, body, 6)
    return Response(compressed, headers=_HEADERS, media_type="application/json")


class StreamEncoder:
    """One gzip stream for the whole connection, so each event is compressed against those before it."""

    def __init__(self, request: Request) -> None:
        self._gzip = zlib.compressobj(6, zlib.DEFLATED, 31, _MEMORY_LEVEL) if accepts_gzip(request) else None
        self.headers = _HEADERS if self._gzip else {}

    def encode(self, data: bytes, *, last: bool = False) -> bytes:
        if self._gzip is None:
            return data
        return self._gzip.compress(data) + self._gzip.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)
