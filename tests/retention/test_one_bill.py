"""Whatever happens to sessions, the totals are what the provider billed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripted import Reply
from tests.support.native import Session

ACTIONS = ("say", "say", "compact", "fork", "rewind", "delete", "clean", "export", "import")


def act(action, session, choice, files, cli):
    server = session.server
    match action:
        case "say":
            session.say("word " * 500)
        case "compact":
            session.do("/compact", rotate=choice == 0)
        case "fork":
            session.do("/fork")
        case "rewind":
            points = session.checkpoints()
            session.rewind(points[choice % len(points)]["id"])
        case "delete":
            server.http.delete(session.path)
        case "clean":
            server.do("/api/gc", max_bytes=1, enforce=choice == 0)
        case "export":
            files.append(cli.data.with_name(f"{len(files)}.jsonl"))
            cli("export", session.id, "-o", files[-1])
        case "import" if files:
            assert cli("import", *files, "--json").json["problems"] == []


@pytest.mark.slow
def test_totals_equal_the_bill_after_any_mix(server, provider, cli):
    provider.respond = lambda request: Reply("noted", cached=5)

    @settings(max_examples=15)
    @given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 3)), min_size=12, max_size=25))
    def check(steps):
        files = []
        for action, choice in steps:
            found = server.get("/api/sessions", limit=2)["data"] or [server.do("/api/sessions")]
            act(action, Session(server, found[choice % len(found)]), choice, files, cli)
            total, billed = server.usage(), provider.billed
            names = ("calls", "input_tokens", "cache_read_tokens", "output_tokens")
            assert [total[name] for name in names] == [getattr(billed, name) for name in names]

    check()
    assert server.do("/api/doctor")["ok"]
