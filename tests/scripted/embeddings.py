"""The provider's `/embeddings`: vectors that depend only on their input."""

import base64
import struct
from random import Random

from .rules import require
from .usage import text_tokens

DIMENSIONS = 8
MAX_INPUTS = 2048


def vector(value, dimensions=DIMENSIONS):
    """Multiples of 1/256, which are the same as 32-bit floats."""
    return [byte / 256 for byte in Random(repr(value)).randbytes(dimensions)]


def admit(request):
    inputs = _inputs(request)
    is_valid = 0 < len(inputs) <= MAX_INPUTS and all(each and isinstance(each, str | list) for each in inputs)
    require(is_valid, "'$.input' is invalid.")
    request.input_tokens = sum(text_tokens(each) if isinstance(each, str) else len(each) for each in inputs)


class Answer:
    def __init__(self, usage, request):
        self.usage, self.request = usage, request

    def body(self):
        data = [
            {"object": "embedding", "index": index, "embedding": self._encoded(each)}
            for index, each in enumerate(_inputs(self.request))
        ]
        body = {"object": "list", "data": data, "model": self.request.model}
        if self.usage:
            body["usage"] = dict.fromkeys(("prompt_tokens", "total_tokens"), self.usage.prompt_tokens)
        return body

    def _encoded(self, value):
        numbers = vector(value, self.request.body.get("dimensions", DIMENSIONS))
        if self.request.body.get("encoding_format") != "base64":
            return numbers
        return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


def _inputs(request):
    """Each is a text, or a list of tokens."""
    given = request.body.get("input")
    is_one = not isinstance(given, list) or (given and isinstance(given[0], int))
    return [given] if is_one else given
