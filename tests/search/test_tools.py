import asyncio
import json
import re

import pytest

from respool.context import masks
from respool.context.excerpts import excerpted
from respool.history.entries import AssistantMessage, Compaction, Mask, ToolResult, UserMessage, text_of
from respool.history.images import image_of
from respool.history.parts import Image, Text, ToolCall
from respool.store.tables import sessions
from respool.tools.base import Output, ToolError
from respool.tools.history import history_tools
from respool.tools.toolbox import Toolbox
from tests.search.support import append, said, write
from tests.support.helpers import png

LOG = "".join(f"línea {number}\n" for number in range(3000))


def tools_at(db, head):
    """Calls a tool of a session whose head is `head`, and returns the parts of its output."""
    session = write(db, lambda tx: sessions.create(tx, "native", head_id=head.id))
    toolbox = Toolbox(history_tools(db, session.id))

    def call(name, **arguments):
        tool, checked = toolbox.check(f"history_{name}", json.dumps(arguments))
        output = Output()
        asyncio.run(tool.run(checked, output))
        return output.parts()

    return call


def handle_in(message):
    return re.search(r"under the handle (\w+)", text_of(message))[1]


def test_what_was_compacted_is_found_and_read_but_no_other_branch(db):
    (fact,) = append(db, said("The apple code is 7."))
    (rewound,) = append(db, excerpted(ToolResult("c", (Text(f"apple {LOG}"),)), 500), parent=fact)
    (stranger,) = append(db, said("apple elsewhere"))
    call = tools_at(db, *append(db, Compaction("manual", "summary", fact.id, summary="Fruit."), parent=fact))
    assert call("search", query="apple") == (Text(f"e{fact.id} (user): The apple code is 7."),)
    assert call("read", id=f"e{fact.id}") == (Text("The apple code is 7."),)
    for ref in (f"e{rewound.id}", handle_in(rewound.body), f"e{stranger.id}", "e999", "", "../x"):
        with pytest.raises(ToolError, match="Nothing in this conversation"):
            call("read", id=ref)


def test_an_excerpted_or_masked_output_is_read_whole_in_pages(db):
    (entry,) = append(db, excerpted(ToolResult("c", (Text(LOG),)), 500))
    call = tools_at(db, entry)
    for shown in (entry.body, masks.apply(Mask(result_ids=(entry.id,)), entry.id, entry.body)):
        text, offset = "", 0
        while offset is not None:
            (page,) = call("read", id=handle_in(shown), offset=int(offset))
            piece, offset = re.fullmatch(r"(?s)(.*?)(?:\n\[Use `offset` (\d+) .*\])?", page.text).groups()
            text += piece
        assert text == LOG
    with pytest.raises(ToolError, match=f"only {len(LOG)} characters"):
        call("read", id=f"e{entry.id}", offset=len(LOG))


def test_a_match_deep_in_an_output_says_where_to_read(db):
    call = tools_at(db, *append(db, excerpted(ToolResult("c", (Text(LOG),)), 500)))
    ref, offset = re.match(
        r"(e\d+) \(tool_result, offset (\d+)\)", call("search", query="2222")[0].text
    ).groups()
    assert "línea 2222" in call("read", id=ref, offset=int(offset))[0].text[:300]


def test_a_hidden_image_comes_back_unless_no_model_can_take_it(db):
    held, linked = image_of(png(), "image/png"), Image(url="https://images.example/a.png")
    huge = image_of(png(width=9000), "image/png")
    (entry,) = append(db, UserMessage((Text("Look"), held, linked, huge)))
    call = tools_at(db, entry)
    for image in (held, linked):
        assert call("read", id=handle_in(masks.apply(Mask(image_keys=(image.key,)), 1, entry.body))) == (
            image,
        )
    text, *shown = call("read", id=f"e{entry.id}")
    assert (shown, shown[0].blob.read()) == ([held, linked], png())
    assert text.text == f"Look\n[The image {huge.key} is too large for a model.]"


def test_a_search_does_not_find_searches(db):
    calls = (ToolCall("a", "shell", "{}"), ToolCall("b", "history_search", '{"query": "apple"}'))
    results = [ToolResult(each.call_id, (Text(f"apple from {each.name}"),)) for each in calls]
    call = tools_at(db, append(db, AssistantMessage(calls), *results)[-1])
    assert call("search", query="apple") == (Text("e2 (tool_result): apple from shell"),)


def test_older_matches_are_a_page_away(db):
    call = tools_at(db, append(db, *(said(f"apple {number}") for number in range(11)))[-1])
    before = re.search(r"`before` (e\d+)", call("search", query="apple")[0].text)[1]
    assert call("search", query="apple", before=before) == (Text("e1 (user): apple 0"),)
    assert call("search", query="pear")[0].text.startswith("Nothing has")
    with pytest.raises(ToolError, match="needs some text"):
        call("search", query=" ")
