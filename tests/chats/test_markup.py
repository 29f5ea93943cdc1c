import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from respool.bridges.chat.markup import discord, slack, telegram
from respool.bridges.chat.markup.quoting import fenced, literal
from respool.bridges.chat.markup.splitting import split
from tests.chats.telegram_stand_in import Html

PINGS = [
    "@everyone",
    "@here",
    "@alice",
    "<!channel>",
    "<@U123>",
    "<@&123>",
    "<!subteam^S1>",
    "&#64;everyone",
    "@",
]
LINKS = [
    "[a](tg://user?id=1)",
    "<tg://user?id=1>",
    "[a](javascript:x)",
    "https://a.example/@everyone",
    "![",
    "](",
]
MARKS = [
    "*",
    "**",
    "_",
    "~~",
    "`",
    "```",
    "~~~",
    "[",
    "]",
    "(",
    ")",
    "|",
    "|-|",
    "\\",
    "<b>",
    "&",
    "# ",
    "> ",
    "- ",
]
OTHER = ["\n", "\n", "\n\n", "\r\n", " ", "    ", "\t", "1. ", "word", "everyone", "😀", "é", "http://a.b"]


def soup(*pieces, size=40):
    return st.lists(st.sampled_from(pieces), min_size=size // 4, max_size=size).map("".join)


ANYTHING = soup(*PINGS, *LINKS, *MARKS, *OTHER, "\ud83d", "\0")


@st.composite
def answers(draw):
    """Well-formed Markdown in which each word, such as w17, is there once."""
    numbers = iter(range(10_000))

    def line(most=6):
        return " ".join(f"w{next(numbers)}" for _ in range(draw(st.integers(1, most))))

    def code(margin=""):
        lines = ["```py", *(f"code {line(3)}" for _ in range(draw(st.integers(1, 12)))), "```"]
        return "\n".join(margin + one for one in lines)

    blocks = [
        lambda: line(40),
        lambda: f"# {line()}",
        code,
        lambda: code("> "),
        lambda: f"- {line()}\n  1. {line()}\n{code('     ')}\n  2. {line()}",
        lambda: "|a|b|\n|-|-|\n" + "\n".join(f"|{line(2)}|{line(2)}|" for _ in range(8)),
    ]
    return "\n\n".join(block() for block in draw(st.lists(st.sampled_from(blocks), min_size=1, max_size=5)))


def within(length):
    return lambda text: len(text) <= length


def words(text):
    return re.findall(r"w\d+", text)


def code_in(markdown):
    return [token for token in MarkdownIt().parse(markdown) if token.type in ("fence", "code_block")]


def seen(markdown):
    return Html(telegram.render(markdown)).text.replace("\u2060", "")


@pytest.mark.parametrize(
    ("markdown", "on_telegram", "on_slack", "on_discord"),
    [
        ("**a** *b* ~~c~~", "<b>a</b> <i>b</i> <s>c</s>", "*a* _b_ ~c~", "**a** *b* ~~c~~"),
        ("# a **b**", "<b>a b</b>", "*a b*", "**a b**"),
        ("**a\nb**", "<b>a\nb</b>", "*a*\n*b*", "**a**\n**b**"),
        ("a_b < `c<d`", "a_b &lt; <code>c&lt;d</code>", "a_b &lt; `c&lt;d`", "a\\_b \\< `c<d`"),
        ("[a](http://b.c)", '<a href="http://b.c">a</a>', "<http://b.c|a>", "[a](<http://b.c>)"),
        ("![a](http://b.c)", '<a href="http://b.c">a</a>', "<http://b.c|a>", "[a](<http://b.c>)"),
        (
            "http://b.c/d_e.",
            '<a href="http://b.c/d_e">http://b.c/d_e</a>.',
            "<http://b.c/d_e>.",
            "<http://b.c/d_e>.",
        ),
        ("[a](src/a.py)", "a (src/a.py)", "a (src/a.py)", "a (src/a.py)"),
        ("3. a\n3. b\n   - c", "3. a\n4. b\n   • c", "3. a\n4. b\n   • c", "3. a\n4. b\n   • c"),
        ("> a\n> > b", "<blockquote>a\nb</blockquote>", "> a\n> b", "> a\n> b"),
        ("```py\n@a", '<pre><code class="language-py">@a</code></pre>', "```\n@a\n```", "```py\n@a\n```"),
        ("~~~\n```", "<pre>```</pre>", "```\n``\u2060`\n```", "```\n``\u2060`\n```"),
        ("me@a.example", "me@a.example", "me@a.example", "me@a.example"),
        ("**half", "**half", "\u00ad*\u00ad*half", "\\*\\*half"),
    ],
)
def test_markdown_becomes_each_platforms_own(markdown, on_telegram, on_slack, on_discord):
    assert [one.render(markdown) for one in (telegram, slack, discord)] == [on_telegram, on_slack, on_discord]


def test_a_narrow_table_is_aligned_and_a_wide_one_becomes_lines():
    assert seen("|name|n|\n|-|-|\n|日本語|**1**|") == "name    n\n------  -\n日本語  1"
    assert seen(f"|a|b|\n|-|-|\n|1|{'x' * 70}|\n|2|y|") == f"a: 1\nb: {'x' * 70}\n\na: 2\nb: y"


@pytest.mark.parametrize(
    "markdown",
    [
        "```py kept\na",
        "|a|\n|-|\n|b|kept|",
        "[a]: http://kept.example",
        ">" * 30 + " kept",
        "- " * 15 + "kept",
    ],
)
def test_text_that_a_parser_would_drop_is_kept(markdown):
    assert "kept" in seen(markdown)


@given(ANYTHING)
def test_any_text_is_a_valid_message_that_pings_nobody(markdown):
    html = Html(telegram.render(markdown))
    assert html.text.strip().encode()
    assert not html.pinged
    assert all(link.startswith(("http://", "https://", "mailto:")) for link in html.links)
    assert not re.search("<(?!https?://|mailto:)", slack.render(markdown))


@given(soup(*PINGS, *LINKS, "*", "**", "[", "]", "\\", "a", "everyone", " ", "\n"))
def test_outside_code_no_ping_is_left_for_slack_or_discord(markdown):
    markdown = re.sub(" {4,}", " ", markdown)
    assert not re.search(r"@everyone|@here|<@[&!]?\d", discord.render(markdown))
    assert not re.search(r"@everyone|@here", re.sub(r"<[^|>]*", "", slack.render(markdown)))


@given(soup(*PINGS, *MARKS, *OTHER, "=", ":-", "2)", "+ "))
def test_quoted_text_reads_as_it_was_written(text):
    text = text.replace("\r\n", "\n") + "."
    assert seen(literal(text)).split() == text.split()
    assert seen(fenced(text, "diff")) == text


def test_a_text_is_cut_at_a_paragraph_or_else_a_line_or_else_a_word():
    assert split("one two three\n\nfour\nfive six", within(22)) == ["one two three", "four\nfive six"]
    assert split("one two three\nfour five six", within(22)) == ["one two three", "four five six"]
    assert split("one two three four five six", within(22)) == ["one two three four", "five six"]
    assert split("x" * 30, within(22)) == ["x" * 22, "x" * 8]
    assert split(" \n\n", within(22)) == []


def test_a_code_block_moves_whole_to_the_next_message_or_else_is_reopened():
    block = "```py\na = 1\n\nb = 2\n```"
    assert split(f"Hi\n{block}\nBye", within(len(block))) == ["Hi", block, "Bye"]
    assert split("````sh\none\ntwo\n```\n````", within(19)) == ["````sh\none\ntwo\n````", "````sh\n```\n````"]
    parts = split(fenced("x" * 100, "js"), within(40))
    assert "".join(code_in(part)[0].content.strip() for part in parts) == "x" * 100


def test_a_long_table_repeats_its_head():
    head = "|a|b|\n|-|-|\n"
    assert split(head + "|1|2|\n|3|4|\n|5|6|", within(25)) == [head + "|1|2|\n|3|4|", head + "|5|6|"]


@given(answers(), st.integers(70, 300))
def test_splitting_keeps_every_word_and_what_is_code(markdown, limit):
    parts = split(markdown, within(limit))
    assert all(len(part) <= limit for part in parts)
    assert [word for part in parts for word in words(part)] == words(markdown)
    blocks = [block for part in parts for block in code_in(part)]
    assert "".join(block.content for block in blocks) == "".join(one.content for one in code_in(markdown))
    assert all(block.info == "py" for block in blocks)


@given(answers() | soup(*MARKS, *OTHER, size=120), st.integers(20, 120), st.floats(0.2, 1))
def test_earlier_parts_stay_as_a_text_grows(markdown, limit, share):
    parts = split(markdown, within(limit))
    earlier = split(markdown[: int(len(markdown) * share)], within(limit))
    assert all(part.strip() and len(part) <= limit for part in parts)
    assert len(earlier) <= len(parts)
    assert earlier[:-1] == parts[: len(earlier[:-1])]
    assert "".join(parts).count("😀") >= markdown.count("😀")


def test_telegram_counts_utf16_units_and_elements():
    assert [len(part) for part in split("😀" * 3000, telegram.fits)] == [2048, 952]
    assert telegram.fits("<" * 4096)
    parts = split("`@alice` " * 150, telegram.fits)
    assert [Html(telegram.render(part)).pinged for part in parts] == [set(), set()]


@pytest.mark.parametrize("markup", [telegram, slack, discord])
def test_hostile_markdown_is_split_and_rendered(markup):
    for piece in ["[", "![a](", "*_", "`", ">", "|a", "\\", "http://a("]:
        parts = split(piece * (5000 // len(piece)) + "end", markup.fits)
        assert all(markup.fits(part) for part in parts)
        assert "end" in "".join(parts)
    padded = "|a" * 300 + "|\n" + "|-" * 300 + "|\n" + "b\n" * 300
    assert len(markup.render(padded)) < 2 * len(padded)
