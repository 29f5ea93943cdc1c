"""Trees, damage and repeated imports, in Pi's format."""

import codecs
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.native import Session
from tests.transcripts.keeping import jsonl
from tests.transcripts.support import (
    START,
    answered,
    asked,
    chat,
    header,
    returned,
    row,
    save,
    sessions_in,
    stamp,
    texts,
    tokens,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "a.jsonl"


def problems(report):
    return [(each["line"], each["cause"]) for each in report["problems"]]


def test_branches_times_and_dangling_calls(bring, server, file):
    rows = [asked(1, "one"), answered(2, "calling", calls=["a", "b"]), returned(3, "a", "x" * 100_000)]
    rows += [asked(4, "left"), answered(5, "behind"), asked(6, "right", parent=3)]
    [session] = sessions_in(server, bring(save(file, [header("a"), *rows])))
    assert texts(session) == ["one", "calling", "right"]
    assert session.results()[0] == ("ok", "x" * 100_000)
    assert session.outcomes() == ["ok", "unanswered"]
    assert [entry["created_at"] - START for entry in session.entries("user")] == [1, 6]
    left, _ = session.get("/branches")["data"]
    fork = Session(server, session.do("/fork", checkpoint_id=left["tip"]["id"]))
    assert texts(fork) == ["one", "calling", "left", "behind"]


def test_importing_again_adds_what_is_new_and_leaves_a_continued_session_alone(bring, server, file):
    [session] = sessions_in(server, bring(save(file, chat("a", 1))))
    report = bring(save(file, chat("a", 2)))
    assert (report["entries"], report["calls"], len(texts(session))) == (2, 1, 4)
    session.say("mine")
    bring(save(file, chat("a", 3)))
    assert (texts(session)[-2:], len(session.get("/branches")["data"])) == (["mine", "ok"], 2)

    total = server.usage()
    server.http.delete(session.path)
    [again] = sessions_in(server, bring(file, "--restore-deleted"))
    assert (len(texts(again)), server.usage()) == (6, total)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fork_shares_entries_and_repeats_no_usage(order, bring, server, tmp_path):
    fork = [header("b", parentSession="/gone/1_a.jsonl", timestamp=stamp(9)), *chat("a")[1:]]
    files = [
        save(tmp_path / "a.jsonl", chat("a", 2)),
        save(tmp_path / "b.jsonl", [*fork, asked(10, "on", 2), answered(11, "b")]),
    ]
    first, second = sessions_in(server, bring(*files[::order]))
    assert (tokens(server), server.stored()["entries"]) == ((300, 0, 30), 6)
    assert server.http.delete(first.path).json()["forks"] == [second.id]


def test_two_sessions_that_look_alike_are_both_billed(bring, server, tmp_path):
    bring(save(tmp_path / "a.jsonl", chat("a")), save(tmp_path / "b.jsonl", chat("b")))
    assert tokens(server) == (200, 0, 20)


def test_a_recorded_cost_wins_over_our_price(bring, server, file):
    bring(save(file, [*chat("a"), asked(3, "more"), answered(4, "paid", cost={"total": 0.5})]))
    assert server.usage()["cost_usd"] == "0.50035"


def test_the_first_version_and_its_rewritten_form_are_one_session(bring, server, provider, file):
    compaction = row(5, kind="compaction", summary="so far", firstKeptEntryIndex=3)
    rows = [*chat("a", 2), compaction]
    old = [
        {name: value for name, value in each.items() if name not in ("id", "parentId", "version")}
        for each in rows
    ]
    [session] = sessions_in(server, bring(save(file, [old[0] | {"id": "a"}, *old[1:]])))
    again = bring(save(file, [*rows[:-1], compaction | {"firstKeptEntryId": "r3"}]))
    assert (again["entries"], again["calls"]) == (0, 0)
    session.say("go on")
    assert [text in provider.requests[-1].text for text in ("so far", "answer 0", "answer 1")] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: b"\n\n" + text.replace("\n", "  \n\n").rstrip().encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(spell, bring, server, file):
    file.write_bytes(spell(jsonl(chat("a", 2))))
    report = bring(file)
    assert (problems(report), len(texts(*sessions_in(server, report)))) == ([], 4)


def test_damage_is_reported_by_line_and_the_rest_is_imported(bring, server, cli, file):
    lines = [jsonl([each]).encode() for each in chat("a", 4)]
    lines[3:5] = [lines[3][:30] + b"\0" * 4096 + lines[4]]
    lines.insert(5, jsonl([row(50, 5, kind="hologram")]).encode())
    file.write_bytes(b"".join(lines)[:-20])
    report = bring(file)
    assert texts(*sessions_in(server, report)) == [
        "a asks 0",
        "answer 0",
        "answer 1",
        "a asks 2",
        "answer 2",
        "a asks 3",
    ]
    found = sorted((line, cause.split()[2]) for line, cause in problems(report))
    assert found == [(4, "NUL"), (4, "cut"), (4, "is"), (6, "the"), (9, "cut")]
    assert f"{file}:6: entries of the unknown type 'hologram'" in cli("import", file).err


def test_a_cycle_is_broken_and_reported(bring, server, file):
    report = bring(
        save(file, [header("a"), asked(1, "one", parent=3), answered(2, "two"), asked(3, "three")])
    )
    assert texts(*sessions_in(server, report)) == ["one", "two", "three"]
    assert [(line, "cycle" in cause) for line, cause in problems(report)] == [(2, True)]


def test_what_cannot_be_read_is_named_and_nothing_leads_outside(bring, server, cli, tmp_path):
    folder = save(tmp_path / "given/notes.txt", [{"a": 1}]).parent
    (folder / "link.jsonl").symlink_to(save(tmp_path / "outside/secret.jsonl", chat("secret")))
    (folder / "linked").symlink_to(tmp_path / "outside")
    (folder / "broken.db").write_bytes(b"SQLite format 3\0" + b"x" * 5000)
    os.mkfifo(folder / "pipe.jsonl")
    said = cli("import", folder, status=1).err
    assert all(
        f"Skipped {folder / name}" in said for name in ("notes.txt", "link.jsonl", "broken.db", "pipe.jsonl")
    )
    save(folder / "good.jsonl", chat("good"))
    assert [each["title"] for each in bring(folder, server.data)["sessions"]] == ["good asks 0"]


numbers = st.integers(0, 9)
call_ids = st.sampled_from(["a", "b", ""])
any_row = st.one_of(
    st.builds(
        asked, numbers, st.sampled_from(["text", "", None, 5, [{"type": "image", "data": "?"}]]), numbers
    ),
    st.builds(answered, numbers, st.sampled_from(["text", ""]), numbers, st.lists(call_ids, max_size=3)),
    st.builds(returned, numbers, call_ids, st.just("out"), numbers),
    st.builds(
        row,
        numbers,
        numbers,
        st.sampled_from(["compaction", "leaf", "reset", "message"]),
        firstKeptEntryId=numbers.map("r{}".format),
    ),
)


def test_any_rows_make_a_session_that_can_go_on(bring, server, provider, file):
    names = iter(range(10_000))

    @settings(max_examples=40)
    @given(st.lists(any_row, min_size=1, max_size=12))
    def check(rows):
        report = bring(save(file, [header(f"s{next(names)}"), *rows]))
        assert all(each["line"] for each in report["problems"])
        for session in sessions_in(server, report):
            assert session.say("go on")["status"] == "completed"
        assert bring(file)["entries"] == 0

    check()
    assert server.do("/api/doctor")["ok"]
