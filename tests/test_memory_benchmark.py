"""The benchmark of memory scores what it says. A scripted model shows nothing about a summary's quality."""

import re

import pytest

from benchmarks.memory.__main__ import compare
from benchmarks.memory.model import Model
from benchmarks.memory.script import TIMES, Script
from respool import Client
from tests.scripted import Reply


@pytest.mark.slow
def test_it_scores_a_model_that_answers_well_and_summarises_nothing(server, provider, tmp_path, capsys):
    script = Script(1, TIMES[:1])
    facts = script.facts

    def respond(request):
        asked = [fact.value for fact in facts if request.text.endswith(fact.probe)]
        return Reply(next((value for value in asked if value in request.text), "Things were said."))

    provider.respond = respond
    with Client(server.url, server.sdk.api_key) as relay:
        model = Model(relay, "scripted", tmp_path / "answers")
        compare(model, script, window=2048, compactions=3, answer_tokens=32)

    printed = capsys.readouterr().out
    assert "Respool made 3 summaries and 0 cuts" in printed
    held, recovered, right = rows("All", printed)
    assert all(0 <= count < len(facts) for count in held)
    assert recovered == [len(facts)]
    assert right == [*held, len(facts), len(facts)]
    assert rows("Rule, alone in a message", printed)[0] == [1, 0, 0]


def rows(name, printed):
    lines = re.findall(rf"^\| {name} .*", printed, re.MULTILINE)
    return [[int(count) for count in re.findall(r"(\d+) of", line)] for line in lines]
