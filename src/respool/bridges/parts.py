"""The parts of a run's input."""

from typing import Any

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Part = dict[str, Any]


def text_part(text: str) -> Part:
    return {"type": "input_text", "text": text}


def image_part(media_type: str, encoded: str) -> Part:
    return {"type": "input_image", "image_url": f"data:{media_type};base64,{encoded}"}


def file_part(name: str, media_type: str, encoded: str) -> Part:
    return {
        "type": "input_file",
        "filename": name[-1000:],
        "file_data": f"data:{media_type};base64,{encoded}",
    }
