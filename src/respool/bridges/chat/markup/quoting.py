"""Makes any text safe to put into Markdown."""

import re

_MARKS = re.compile(r"[\\`*_\[\]<>&~|#]|^[-+=:]", re.MULTILINE)
_ITEM_NUMBER = re.compile(r"^(\d+)([.)])", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]", re.MULTILINE)


def literal(text: str) -> str:
    """Markdown that reads as `text`."""
    text = _MARKS.sub(r"\\\g<0>", with_plain_line_ends(text))
    text = _ITEM_NUMBER.sub(r"\1\\\2", text)
    return _INDENT.sub(lambda space: f"&#{ord(space[0])};", text)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in `text` can close."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    code = text.removesuffix("\n")
    return f"{fence}{language_in(language)}\n{code}\n{fence}"


def language_in(info: str) -> str:
    """The name of a language at the start of a fence's info string, or nothing."""
    name = re.match(r"[A-Za-z0-9_+#.-]{1,30}", info.strip())
    return name[0] if name else ""


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
