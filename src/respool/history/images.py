"""Reads an image's size from its bytes, which providers limit."""

import io
import struct
import warnings

from respool.history.parts import Blob, Image

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def image_of(data: bytes, media_type: str, detail: str | None = None) -> Image:
    """An image part, with its size. Bytes that we cannot read are kept: the provider may know the format."""
    import PIL.Image

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as opened,
        ):
            pixels, media_type = opened.size, opened.get_format_mimetype() or media_type
            opened.verify()
    except (OSError, SyntaxError, ValueError, IndexError, struct.error, PIL.Image.DecompressionBombError):
        return Image(Blob.of(data), media_type, detail=detail)
    return Image(Blob.of(data), media_type.replace("image/mpo", "image/jpeg"), detail=detail, pixels=pixels)
