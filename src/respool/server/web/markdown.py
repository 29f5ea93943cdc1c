"""Markdown as a tree of elements, which the page builds node by node. No step ever holds HTML.

This is the program that `renderer` starts. For each line of texts in JSON, it writes a line with their blocks.
"""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial

import orjson
from markdown_it import MarkdownIt
from markdown_it.token import Token

from respool.cpu_limit import within
from respool.server.web.highlight import Element, Node, highlighted

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])

Block = tuple[int, Node]

# The processor time for parsing one request's texts, and again for colouring their code.
_MAX_SECONDS = 1.5
# One long URL can be referred to thousands of times. All links together may be this many times the text's length.
_MAX_LINK_GROWTH = 20
# Emphasis can nest without end. Deeper than this, it is dropped and its text is kept.
_MAX_DEPTH = 40

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Brackets belong to a URL where they pair up. Punctuation at its end belongs to the sentence.
_IN_URL = r"[^\s<>\"“”()\[\]\u3001-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]"
_PAIR = rf"\((?:{_IN_URL}|\({_IN_URL}*+\))*+\)|\[{_IN_URL}*+\]"
_BARE_URL = re.compile(rf"(https?://(?:{_IN_URL}|{_PAIR})+(?<![.,;:!?'\u2019…]))")
_TASK = re.compile(r"\[([ xX])\] ")


def render(texts: list[str]) -> list[list[Block]]:
    """The blocks of each text. A text that takes too long stays plain, and code that does has no colours."""
    deadline = time.process_time() + _MAX_SECONDS
    parsed: dict[str, list[Block]] = {}
    # The shortest go first, so that one slow text does not use up the time of the others.
    for text in sorted(set(texts), key=len):
        seconds = deadline - time.process_time()
        blocks = within(seconds, partial(_blocks_of, text)) if seconds > 0 else None
        parsed[text] = [(0, ("p", {"class": "verbatim"}, [text]))] if blocks is None else blocks
    deadline = time.process_time() + _MAX_SECONDS
    for _, attributes, children in _code_in(node for blocks in parsed.values() for _, node in blocks):
        children[:] = highlighted(str(children[0]), attributes["language"], deadline - time.process_time())
    return [parsed[text] for text in texts]


def _blocks_of(text: str) -> list[Block] | None:
    """Each top-level block, with the number of the line that it starts on. None if that would be too large."""
    tokens = _PARSER.parse(text)
    inline = (child for token in tokens for child in token.children or ())
    targets = (token.attrs.get("href") or token.attrs.get("src") or "" for token in inline)
    if sum(len(str(target)) for target in targets) > _MAX_LINK_GROWTH * len(text):
        return None
    lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return list(zip(lines, _tree(tokens), strict=True))


def _code_in(nodes: Iterable[Node]) -> Iterator[Element]:
    for node in nodes:
        if not isinstance(node, str):
            yield from [node] if node[0] == "pre" else _code_in(node[2])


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
            return [("pre", {"language": language}, [token.content.removesuffix("\n")])]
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


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(orjson.dumps(render(orjson.loads(line))) + b"\n")
        sys.stdout.buffer.flush()
