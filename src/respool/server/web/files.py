"""The page's own files. They hold nothing of anybody's, so they need no token."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from respool.server.http.compression import accepts_gzip
from respool.server.http.guard import STATIC_PREFIX

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
    "vary": "accept-encoding",
}


@dataclass(frozen=True, slots=True)
class _File:
    """A static file, held in memory."""

    media_type: str
    plain: bytes
    gzipped: bytes
    etag: str


# These read the disk, so they are plain functions, which FastAPI runs in a thread.
@router.api_route("/", methods=["GET", "HEAD"])
def get_page(request: Request) -> Response:
    return get_file("index.html", request)


@router.get(STATIC_PREFIX + "{name:path}")
def get_file(name: str, request: Request) -> Response:
    if (file := _files().get(name)) is None:
        raise HTTPException(404)
    headers = _HEADERS | {"etag": file.etag}
    if request.headers.get("if-none-match") == file.etag:
        return Response(status_code=304, headers=headers)
    if accepts_gzip(request):
        return Response(file.gzipped, 200, headers | {"content-encoding": "gzip"}, file.media_type)
    return Response(file.plain, 200, headers, file.media_type)


@cache
def _files() -> dict[str, _File]:
    """Read at one time, so that an upgrade under a running server cannot mix two versions."""
    paths = (path for path in _FOLDER.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): _load(path) for path in paths}


def _load(path: Path) -> _File:
    data = path.read_bytes()
    etag = f'W/"{hashlib.sha256(data).hexdigest()[:16]}"'
    return _File(_MEDIA_TYPES[path.suffix], data, gzip.compress(data), etag)
