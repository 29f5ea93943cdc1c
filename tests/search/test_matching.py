import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respool.history import words
from respool.history.entries import ToolResult
from respool.history.parts import Blob, Text
from respool.history.query import Query
from respool.history.searchable import MAX_SEARCHED_CHARACTERS, searchable_text
from respool.text import clean, is_blank
from tests.search.support import append, index, proposed, said


def finds(db, body, query):
    (entry,) = append(db, body)
    index(db)
    return entry.id in proposed(db, query) and Query(query).snippet(searchable_text(body)) is not None


@pytest.mark.parametrize(
    ("text", "found", "not_found"),
    [
        ("call getUserName()", ["getUserName", "GETUSERNAME", "user", "UserName", "get_user_name"], ["ser"]),
        ("myHTTPServer", ["http", "HTTPServer", "server"], ["https", "serverHTTP"]),
        ("MAX_RETRY_COUNT = snake_case", ["max_retry_count", "retry", "snake_case"], ["case_snake", "max_count"]),
        ("import a.b.c", ["a.b.c", "b.c"], ["c.b", "a.c"]),
        (r"/src/app/main.py C:\new\table", ["app/main.py", "main.py", r"new\table"], ["src/main.py", "able"]),
        ("我们把数据库迁移到东京", ["数据库", "东京", "库", "东京 迁移"], ["京东", "数库"]),
        ("使用Python编写、東京タワー", ["python", "使用 Python", "使用python编写", "タワー"], ["写東"]),
        ("서울에서 만나요 ภาษาไทย", ["서울", "ไทย"], ["울서"]),
        ("Café İstanbul ΟΔΌΣ Привет", ["cafe", "CAFE\u0301", "istanbul", "οδος", "привет"], ["caf"]),
        ("\uff21\uff22\uff23 किताब", ["abc", "किताब"], ["कातिब"]),
        ("shipped🚀today ❤️", ["🚀", "today", "❤"], ["😀"]),
        ("the quick,\r\nbrown fox", ["fox quick", '"quick brown"', '"fox quick', "fox?"], ['"brown quick"', "fox dog"]),
        ("0123456789abcdef0123", ["0123456789ABCDEF0123"], ["0123456789abcdef0124"]),
    ],
)  # fmt: skip
def test_what_a_text_is_found_by(db, text, found, not_found):
    assert [query for query in found + not_found if finds(db, said(text), query)] == found


@pytest.mark.parametrize(
    "output", ["\x1b[1;31mfailed\x1b[0m 东京", r'{"log": "it\nfailed \u4e1c\u4eac \ud83d"}']
)
def test_escapes_in_tool_output_do_not_hide_words(db, output):
    assert finds(db, ToolResult("call", (Text(output),)), "failed 东京")


def test_of_an_output_beyond_the_cap_both_ends_are_searched(db):
    whole = (b" " * (MAX_SEARCHED_CHARACTERS // 2)).join([b"\xff\0head", b"middle", b"tail"])
    result = ToolResult("call", (Text("excerpt"),), whole=Blob.of(whole))
    assert [finds(db, result, query) for query in ("head tail", "middle")] == [True, False]


def test_a_snippet_is_one_line_around_the_match():
    snippet = Query("needle").snippet("é straw\n" * 1000 + "a Needle here\n" + "straw " * 1000)
    assert "straw a Needle here straw" in snippet
    assert (snippet[0], snippet[-1]) == ("…", "…") and len(snippet) <= 202


def test_folding_moves_no_character():
    everything = "".join(map(chr, range(0x20000)))
    assert len(words.fold(everything).lower()) == len(everything)


@settings(max_examples=40)
@given(text=st.text().map(clean).filter(lambda text: not is_blank(text)))
def test_any_text_that_has_a_word_finds_itself(db, text):
    assert finds(db, said(text), text) == bool(Query(text).words)
