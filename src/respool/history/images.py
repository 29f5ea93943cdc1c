"""Reads an image's size from its bytes, which providers limit."""

import io
import re
import zlib

from respool.history.parts import Blob, Image

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

# The formats that providers take, and how each begins.
_SIGNATURES = {
    "image/png": PNG_SIGNATURE,
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8[79]a",
    "image/webp": b"(?s)RIFF....WEBP",
}


def image_of(data: bytes, media_type: str, detail: str | None = None) -> Image:
    """An image part, with its size. Bytes that we cannot read are kept: the provider may know the format."""
    import imagesize

    found = next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), None)
    if found is None:
        return Image(Blob.of(data), media_type, detail=detail)
    pixels = imagesize.get(io.BytesIO(data), exif_rotation=False)
    if min(pixels) < 1:
        return Image(Blob.of(data), media_type, detail=detail)
    return Image(Blob.of(data), found, detail=detail, pixels=pixels if _is_whole(data, found) else None)


def _is_whole(data: bytes, media_type: str) -> bool:
    """As far as the format tells without decoding. A screenshot that was cut off is the usual case."""
    if media_type == "image/webp":
        return int.from_bytes(data[4:8], "little") + 8 <= len(data)
    return media_type != "image/png" or _has_sound_chunks(memoryview(data))


def _has_sound_chunks(png: memoryview) -> bool:
    """Each chunk is a length, a type, that many bytes, and a checksum of the type and the bytes."""
    start = len(PNG_SIGNATURE)
    while bytes(png[start + 4 : start + 8]) != b"IEND":
        end = start + 8 + int.from_bytes(png[start : start + 4])
        if png[end : end + 4] != zlib.crc32(png[start + 4 : end]).to_bytes(4):
            return False
        start = end + 4
    return True
