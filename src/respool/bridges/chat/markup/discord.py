"""Markdown as Discord's dialect of it. Code stays as it is, so a message must also allow no mentions."""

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

MAX_LENGTH = 2000

_MARKS = {"strong": "**", "em": "*", "s": "~~"}
_SPECIAL = re.compile(r"[\\*_~`|<\[\]]|^[>#-]", re.MULTILINE)


def render(markdown: str) -> str:
    return rendering.render(markdown, _DISCORD)


def fits(markdown: str) -> bool:
    return len(markdown) <= MAX_LENGTH and _fits_when_rendered(markdown)


@lru_cache(maxsize=512)  # a growing answer is split again and again
def _fits_when_rendered(markdown: str) -> bool:
    return utf16_length(render(markdown)) <= MAX_LENGTH


def _text(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", without_mentions(text))


def _code(code: str) -> str:
    if "``" in code:
        return _text(code)
    return f"`` {code} ``" if "`" in code else f"`{code}`"


def _link(url: str, label: str) -> str:
    """Angle brackets keep Discord from fetching a preview."""
    target = re.sub("@(?=everyone|here)", "%40", url)
    return f"[{label}](<{target}>)" if label else f"<{target}>"


_DISCORD = Dialect(
    text=_text,
    code=_code,
    code_block=lambda code, language: f"```{language}\n{without_fences(code)}\n```",
    styled=lambda style, markup: between(_MARKS[style], markup),
    link=_link,
    quote=lambda markup: "> " + markup.replace("\n", "\n> "),
)
