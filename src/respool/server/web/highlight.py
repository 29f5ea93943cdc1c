"""Code, split into the few kinds of word that the page has colours for."""

from functools import cache, partial
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token

from respool.cpu_limit import within

# What the page is given to show: text, or an element as its tag, its attributes and its children.
Element = tuple[str, dict[str, str], list["Node"]]
Node = str | Element

# Lexers are regular expressions, and some are slow on odd input. Beyond these limits code has no colours.
_MAX_CHARACTERS = 40_000
_MAX_LINE = 1000
_MAX_SECONDS = 0.5

# The first that matches counts.
_KINDS = (
    (Token.Comment, "comment"),
    (Token.Keyword.Constant, "constant"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.String, "string"),
    (Token.Number, "constant"),
    (Token.Name.Builtin, "constant"),
    (Token.Name.Function, "name"),
    (Token.Name.Class, "name"),
    (Token.Name.Decorator, "name"),
    (Token.Name.Tag, "name"),
    (Token.Generic.Inserted, "added"),
    (Token.Generic.Deleted, "removed"),
    (Token.Generic.Subheading, "comment"),
)


def highlighted(code: str, language: str, seconds: float) -> list[Node]:
    is_small = len(code) <= _MAX_CHARACTERS and max(map(len, code.split("\n"))) <= _MAX_LINE
    if seconds <= 0 or not is_small or language.lower() not in _languages():
        return [code]
    return within(min(seconds, _MAX_SECONDS), partial(_coloured, code, _lexer(language.lower()))) or [code]


def _coloured(code: str, lexer: Lexer) -> list[Node]:
    nodes: list[Node] = []
    for kind, words in groupby(lexer.get_tokens(code), lambda token: _kind_of(token[0])):
        text = "".join(word for _, word in words)
        nodes.append(("span", {"class": f"code-{kind}"}, [text]) if kind else text)
    # Some lexers drop text that they do not expect, such as a last line without a line end.
    kept = "".join(str(node if isinstance(node, str) else node[2][0]) for node in nodes)
    return nodes if kept == code else [code]


@cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


@cache
def _kind_of(token_type: tuple[str, ...]) -> str | None:
    return next((kind for family, kind in _KINDS if token_type[: len(family)] == family), None)
