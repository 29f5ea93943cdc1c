"""Markdown as Telegram's HTML."""

import html
import re
from functools import lru_cache

from respool.bridges.chat.markup import rendering
from respool.bridges.chat.markup.rendering import Dialect, Style, utf16_length, without_mentions

MAX_LENGTH = 4096  # of what a reader sees
# Telegram ignores the formatting behind this many elements, and a mention in code would then ping.
_MAX_ELEMENTS = 100
# It refuses a message whose links come to about 9,500 bytes.
_MAX_TAG_BYTES = 8000

_TAG = re.compile(r"<[^>]*>")
_TAGS = {"strong": "b", "em": "i", "s": "s"}


def render(markdown: str) -> str:
    return rendering.render(markdown, _HTML).replace("</blockquote>\n<blockquote>", "\n")


def fits(markdown: str) -> bool:
    return len(markdown) <= MAX_LENGTH and _fits_when_rendered(markdown)


@lru_cache(maxsize=512)  # a growing answer is split again and again
def _fits_when_rendered(markdown: str) -> bool:
    markup = render(markdown)
    tags = _TAG.findall(markup)
    return (
        utf16_length(html.unescape(_TAG.sub("", markup))) <= MAX_LENGTH
        and len(tags) <= 2 * _MAX_ELEMENTS
        and len("".join(tags).encode()) <= _MAX_TAG_BYTES
    )


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _text(text: str) -> str:
    return _escaped(without_mentions(text))


def _code_block(code: str, language: str) -> str:
    if not language:
        return f"<pre>{_escaped(code)}</pre>"
    return f'<pre><code class="language-{language}">{_escaped(code)}</code></pre>'


def _styled(style: Style, markup: str) -> str:
    return f"<{_TAGS[style]}>{markup}</{_TAGS[style]}>"


def _link(url: str, label: str) -> str:
    return f'<a href="{html.escape(url)}">{label or _text(url)}</a>'


_HTML = Dialect(
    text=_text,
    code=lambda code: f"<code>{_escaped(code)}</code>",
    code_block=_code_block,
    styled=_styled,
    link=_link,
    quote=lambda markup: f"<blockquote>{markup}</blockquote>",
)
