"""Markdown as Slack's mrkdwn, and that as plain text."""

import html
import re
from functools import lru_cache

from respool.bridges.chat.markup import rendering
from respool.bridges.chat.markup.rendering import (
    Dialect,
    between,
    utf16_length,
    without_fences,
    without_mentions,
)

MAX_LENGTH = 3000  # of a section block, which a message with buttons needs

_MARKS = {"strong": "*", "em": "_", "s": "~"}
_OPENING_MARK = re.compile(r"(?<!\w)[*_~`](?!\s)")
_SOFT_HYPHEN = "\u00ad"


def render(markdown: str) -> str:
    return rendering.render(markdown, _MRKDWN)


def fits(markdown: str) -> bool:
    return len(markdown) <= MAX_LENGTH and _fits_when_rendered(markdown)


@lru_cache(maxsize=512)  # a growing answer is split again and again
def _fits_when_rendered(markdown: str) -> bool:
    return utf16_length(render(markdown)) <= MAX_LENGTH


def as_typed(text: str) -> str:
    """A person's message, without the links and escapes that Slack has put into it."""

    def plain(reference: re.Match[str]) -> str:
        target, _, label = reference[1].partition("|")
        if target.startswith("#"):
            return f"#{label or target[1:]}"
        if target.startswith(("@", "!")):
            return f"@{label.lstrip('@') or target[1:]}"
        if target.endswith(label):  # Slack makes a link even of "main.py"
            return label or target
        return f"{label} ({target})"

    text = re.sub("<([^<>]+)>", plain, text.strip())
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _escaped(text: str) -> str:
    """Every ping is written in angle brackets, and counts even in code."""
    return html.escape(text, quote=False)


def _text(text: str) -> str:
    """Slack has no escape for its marks, but one only opens at the start of a word."""
    return _escaped(_OPENING_MARK.sub(rf"{_SOFT_HYPHEN}\g<0>", without_mentions(text)))


def _link(url: str, label: str) -> str:
    target = _escaped(url.replace("|", "%7C"))
    return f"<{target}|{label}>" if label else f"<{target}>"


_MRKDWN = Dialect(
    text=_text,
    code=lambda code: _text(code) if "`" in code else f"`{_escaped(code)}`",
    code_block=lambda code, _: f"```\n{_escaped(without_fences(code))}\n```",
    styled=lambda style, markup: between(_MARKS[style], markup),
    link=_link,
    quote=lambda markup: "> " + markup.replace("\n", "\n> "),
)
