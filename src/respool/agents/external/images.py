"""Images on their way to an external agent and back."""

import asyncio
import base64
import json

from respool.agents.external.driver import AgentError
from respool.history.images import image_of
from respool.history.parts import Image
from respool.safe_json import JsonObject, as_text


def base64_of(image: Image) -> str:
    if image.blob is None:
        raise AgentError("This agent takes an image's bytes, not its URL.", code="image_url_not_supported")
    return base64.b64encode(image.blob.read()).decode()


def url_of(image: Image) -> str:
    return image.url or f"data:{image.media_type};base64,{base64_of(image)}"


async def image_from(data: str, media_type: str = "image/png") -> Image | str:
    """Decode base64, or a data URL. What cannot be decoded becomes a note."""
    if data.startswith("data:"):
        header, _, data = data.partition(",")
        media_type = header.removeprefix("data:").partition(";")[0]
    try:
        return await asyncio.to_thread(lambda: image_of(base64.b64decode(data, validate=True), media_type))
    except ValueError:
        return "[An image that could not be read.]"


async def blocks_of(blocks: list[JsonObject]) -> list[str | Image]:
    """Content blocks in the form that MCP gives them. One of an unknown kind is kept as JSON."""
    return [await _part_of(block) for block in blocks]


async def _part_of(block: JsonObject) -> str | Image:
    if block.get("type") == "image":
        return await image_from(as_text(block.get("data")), as_text(block.get("mimeType")))
    return as_text(block["text"]) if "text" in block else json.dumps(block)
