"""Anthropic's limits on images."""

import base64
import struct

from .rules import Refused, require

MAX_BYTES = 5 * 1024 * 1024  # of the base64 text, not of the file
MAX_IMAGES = 100
MANY_IMAGES = 20
MAX_SIDE = 8000
MAX_SIDE_AMONG_MANY = 2000
MAGIC = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


def decode(source):
    size = len(source["data"])
    require(size <= MAX_BYTES, f"image exceeds 5 MB maximum: {size} bytes > {MAX_BYTES} bytes")
    require(source["media_type"] in MAGIC, f"media_type: Input should be one of {list(MAGIC)}")
    try:
        data = base64.b64decode(source["data"], validate=True)
    except ValueError as error:
        raise Refused("image: invalid base64 data") from error
    require(data.startswith(MAGIC[source["media_type"]]), "Could not process image")
    return data


def png_size(data):
    require(data[12:16] == b"IHDR" and b"IEND" in data[24:], "Could not process image")
    return struct.unpack(">II", data[16:24])


def images_are_within_limits(request, provider):
    """Only a PNG is measured; the other formats are checked by their first bytes."""
    images = request.images
    require(len(images) <= MAX_IMAGES, f"too many images: {len(images)} > {MAX_IMAGES}")
    many = len(images) > MANY_IMAGES
    limit, scope = (MAX_SIDE_AMONG_MANY, " for many-image requests") if many else (MAX_SIDE, "")
    for source in (image["source"] for image in images if image["source"]["type"] == "base64"):
        data = decode(source)
        if source["media_type"] == "image/png":
            require(
                max(png_size(data)) <= limit,
                f"At least one of the image dimensions exceed max allowed size{scope}: {limit} pixels",
            )
