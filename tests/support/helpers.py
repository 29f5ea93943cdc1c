"""Small things that many tests need."""

import base64
import random
import struct
import time
import zlib

WEATHER = {
    "type": "function",
    "name": "weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def eventually(probe, seconds=60):
    """The first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def contents(request):
    """The text of each message that a chat provider was sent."""
    return [message["content"] for message in request.messages]


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def png(width=2, height=2, padding=0):
    """A valid PNG. `padding` adds that many bytes that do not compress."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    noise = chunk(b"noIs", random.Random(padding).randbytes(padding))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + noise + pixels + chunk(b"IEND", b"")


def image(data):
    return {"type": "input_image", "image_url": "data:image/png;base64," + base64.b64encode(data).decode()}
