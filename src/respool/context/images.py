"""Which images to hide, so that a request stays within every provider's limits on them."""

from collections.abc import Sequence

from respool.context.view import Context
from respool.history.entries import Mask, images
from respool.history.parts import Image

MAX_IMAGES = 100
MAX_TOTAL_BYTES = 20_000_000
# In a request with more than this many images, each must be small.
MANY_IMAGES = 20
MAX_SIDE_AMONG_MANY = 2000


def over_budget(context: Context) -> Mask | None:
    """Hides the oldest images, in a batch that leaves room for more: every mask spoils the prompt cache."""
    weight = context.weight
    if weight.images == 0 or (weight.images <= MANY_IMAGES and weight.size <= MAX_TOTAL_BYTES):
        return None
    shown = _shown(context)
    hidden = [image for image in shown if _is_large(image)] if len(shown) > MANY_IMAGES else []
    shown = [image for image in shown if image not in hidden]
    if len(shown) > MAX_IMAGES or _bytes(shown) > MAX_TOTAL_BYTES:
        while len(shown) > MAX_IMAGES // 2 or _bytes(shown) > MAX_TOTAL_BYTES // 2:
            hidden.append(shown.pop(0))
    return _mask(hidden)


def suspects(context: Context, attempt: int) -> Mask | None:
    """After a provider refused images without saying which: the broken ones, else the newest, and at last all."""
    shown = _shown(context)
    broken = [image for image in shown if image.blob and not image.pixels]
    newest = next(filter(None, map(images, reversed(context.messages))), [])
    return _mask(shown if attempt >= 2 else broken or newest)


def older_half(context: Context) -> Mask | None:
    shown = [image for image in _shown(context) if image.blob]
    return _mask(shown[: (len(shown) + 1) // 2])


def _shown(context: Context) -> list[Image]:
    return [image for item in context.items if item.weight.images for image in images(item.message)]


def _is_large(image: Image) -> bool:
    return max(image.pixels or (0,)) > MAX_SIDE_AMONG_MANY


def _bytes(shown: Sequence[Image]) -> int:
    return sum(image.blob.size for image in shown if image.blob)


def _mask(hidden: Sequence[Image]) -> Mask | None:
    return Mask(image_keys=tuple(dict.fromkeys(image.key for image in hidden))) if hidden else None
