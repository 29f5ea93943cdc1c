"""Counts tokens without a vocabulary: an estimate from bytes, corrected by the provider's last count."""

from itertools import islice

from respool.history.entries import Message, Sample, ToolResult
from respool.history.immutable import immutable
from respool.history.parts import File, Image, Reasoning, ToolCall
from respool.text import SLICE, slices

PROSE_BYTES = 4
TOOL_OUTPUT_BYTES = 2

_PER_MESSAGE = 5
_PER_CALL = 10
# A small request is mostly template, and says little about the rate of a large one.
_SMALL_REQUEST = 300
_MAX_COUNTED_CHARACTERS = 2**22
_MAX_COUNTED_WORDS = 250_000


@immutable
class Weight:
    """What messages weigh, in estimated tokens and in other measures."""

    tokens: int = 0
    least: int = 0  # a count that no tokenizer goes below
    size: int = 0  # bytes of memory
    images: int = 0

    def __add__(self, other: "Weight") -> "Weight":
        return Weight(
            self.tokens + other.tokens,
            self.least + other.least,
            self.size + other.size,
            self.images + other.images,
        )


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else sum(len(piece.encode()) for piece in slices(text))


def prose_tokens(text: str) -> int:
    return -(-byte_size(text) // PROSE_BYTES)


def bytes_per_token(message: Message) -> int:
    return TOOL_OUTPUT_BYTES if isinstance(message, ToolResult) else PROSE_BYTES


def weigh(message: Message) -> Weight:
    """It is worked out once for each message, so a thread can do that ahead of the event loop."""
    weight: Weight | None = getattr(message, "weight", None)
    if weight is None:
        weight = _weigh(message)
        object.__setattr__(message, "weight", weight)
    return weight


def _weigh(message: Message) -> Weight:
    weight = Weight(_PER_MESSAGE, size=400)
    for part in message.parts:
        if isinstance(part, Image):
            weight += Weight(_image_tokens(part), size=part.blob.size if part.blob else 0, images=1)
        elif isinstance(part, File):
            weight += Weight(_file_tokens(part), size=part.blob.size if part.blob else 0)
        elif isinstance(part, ToolCall):
            weight += Weight(_PER_CALL + prose_tokens(part.arguments), size=len(part.arguments))
        else:
            size = byte_size(part.text)
            # Providers may drop reasoning. Elsewhere, every word is at least a token.
            least = 0 if isinstance(part, Reasoning) else min(_words(part.text), size // PROSE_BYTES)
            weight += Weight(size // bytes_per_token(message), least, size)
    return weight


def scale(sample: Sample | None) -> float:
    """How many of the provider's tokens one of our estimate stands for."""
    return (sample.tokens + _SMALL_REQUEST) / (sample.estimate + _SMALL_REQUEST) if sample else 1.0


def _words(text: str) -> int:
    if len(text) <= SLICE:
        return len(text.split())
    pieces = islice(slices(text), _MAX_COUNTED_CHARACTERS // SLICE)
    # One less for each piece, whose last word may go on in the next.
    return min(sum(len(piece.split()[1:]) for piece in pieces), _MAX_COUNTED_WORDS)


def _image_tokens(image: Image) -> int:
    return min(max(image.pixels[0] * image.pixels[1] // 750, 85), 1600) if image.pixels else 1000


def _file_tokens(file: File) -> int:
    """Size says little about a document's pages, so this is low, and the provider's count corrects it."""
    return min(max(file.blob.size // 100, 200), 4000) if file.blob else 1000
