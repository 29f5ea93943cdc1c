"""Turns the result of an MCP call into text and images."""

import base64
import json
from contextlib import suppress

from mcp import types

from respool.history.imaging import image_of
from respool.history.parts import Image


def parts_of(result: types.CallToolResult) -> tuple[str, list[Image]]:
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    if result.structured_content is not None and not _is_repeated(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(texts) or ("" if images else "(no output)"), images


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent(text=text):
            return text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type)
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"[Resource {resource.uri}]\n{resource.text}"
            return _binary(resource.blob, resource.mime_type or "application/octet-stream")


def _binary(encoded: str, media_type: str) -> str | Image:
    with suppress(ValueError):
        image = image_of(base64.b64decode(encoded), media_type)
        if image.pixels:
            return image
    return f"[Content of type {media_type}, which cannot be shown]"


def _is_repeated(structured: object, texts: list[str]) -> bool:
    """Whether the texts already hold the structured result, as with most servers. It should cost tokens once."""
    values = [_value(text) for text in texts]
    spellings: list[object] = [*values, *texts, values, texts]
    # The SDKs wrap a result that is not an object.
    return any(structured in (each, {"result": each}) for each in spellings)


def _value(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
