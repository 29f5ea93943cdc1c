"""Markdown as a tree of elements, which the page builds node by node. No step ever holds HTML."""

import re
from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token

from respool.server.web.highlight import Element, Node, highlighted

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])

# Emphasis can nest without end. Deeper than this, it is dropped and its text is kept.
_MAX_DEPTH = 40

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Brackets belong to a URL where they pair up. Punctuation at its end belongs to the sentence.
_IN_URL = r"[^\s<>\"“”()\[\]\u3001-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]"
_PAIR = rf"\((?:{_IN_URL}|\({_IN_URL}*+\))*+\)|\[{_IN_URL}*+\]"
_BARE_URL = re.compile(rf"(https?://(?:{_IN_URL}|{_PAIR})+(?<![.,;:!?'\u2019…]))")
_TASK = re.compile(r"\[([ xX])\] ")


def blocks_of(text: str) -> list[tuple[int, Node]]:
    """Each top-level block, with the number of the line that it starts on."""
    tokens = _PARSER.parse(text)
    lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return list(zip(lines, _tree(tokens), strict=True))


def _tree(tokens: Iterable[Token]) -> list[Node]:
    path: list[Element] = [("", {}, [])]
    links = 0
    for token in tokens:
        links += token.nesting * (token.tag == "a")
        siblings = path[-1][2]
        if token.nesting < 0:
            path.pop()
        elif token.nesting == 0:
            siblings += _leaves(token, in_link=links > 0)
        elif token.hidden or len(path) > _MAX_DEPTH:
            path.append(path[-1])
        else:
            path.append(_opened(token))
            siblings.append(path[-1])
        if token.type == "inline" and path[-1][0] == "li":
            _mark_task(path[-1])
    return path[0][2]


def _opened(token: Token) -> Element:
    if token.tag == "a":
        return _link(str(token.attrs["href"]), [])
    attributes = {"start": str(token.attrs["start"])} if "start" in token.attrs else {}
    if "style" in token.attrs:
        attributes["class"] = f"align-{str(token.attrs['style']).partition(':')[2]}"
    return token.tag, attributes, []


def _leaves(token: Token, *, in_link: bool) -> list[Node]:
    match token.type:
        case "inline":
            return _tree(token.children or ())
        case "fence" | "code_block":
            language = "".join(token.info.split()[:1])[:40]
            return [("pre", {"language": language}, highlighted(token.content.removesuffix("\n"), language))]
        case "code_inline":
            return [("code", {}, [token.content])]
        case "image":  # loading it would tell its host that, and what, the model has read
            label = f"Image: {token.content or token.attrs['src']}"
            return [label if in_link else _link(str(token.attrs["src"]), [label])]
        case "softbreak" | "hardbreak" | "hr":
            return [(token.tag, {}, [])]
        case _:
            return [token.content] if in_link else _with_links(token.content)


def _with_links(text: str) -> list[Node]:
    pieces = enumerate(_BARE_URL.split(text))
    return [_link(piece, [piece]) if index % 2 else piece for index, piece in pieces if piece]


def _link(target: str, children: list[Node]) -> Element:
    if _SAFE_LINK.match(target):
        return "a", {"href": target}, children
    return "span", {"title": target}, children


def _mark_task(item: Element) -> None:
    _, attributes, children = item
    first = children[0] if children else None
    if isinstance(first, str) and (box := _TASK.match(first)):
        attributes["class"] = "task"
        children[0] = ("☐ " if box[1] == " " else "☑ ") + first[box.end() :]
