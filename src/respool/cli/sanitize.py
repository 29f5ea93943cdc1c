"""Makes text safe to print. It comes from models, tools and imported files, and may not command the terminal."""

import json
import re

# Control characters other than tab and line ends, and those that reorder the text around them.
_DANGEROUS = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)
_CONTROL_PICTURES = 0x2400


def visible(text: str) -> str:
    """Shows each dangerous character as a symbol: an escape becomes ␛."""
    return _DANGEROUS.sub(lambda found: _symbol(found[0]), text)


def safe_json_text(body: object) -> str:
    """Indented JSON with the dangerous characters escaped, so that nothing is lost."""
    text = json.dumps(body, ensure_ascii=False, indent=2)
    return _DANGEROUS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _symbol(character: str) -> str:
    return chr(_CONTROL_PICTURES + ord(character)) if character < " " else "\ufffd"
