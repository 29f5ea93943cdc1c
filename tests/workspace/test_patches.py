import os
import random

import pytest

from respool.workspace import patches
from tests.workspace.bench import Link, git, needs_git

ODD_NAMES = ["a b", "end ", "tab\tand\nline", 'q"\\', "é 😀", os.fsdecode(b"\xff"), "-x", "b/a b/c"]
LINES = ["a\n", "b\n", "a\r\n", "\n", "-- x\n", "++ y\n", "@@\n", "\\ No\n", "\r", "\f\u2028", "é", " \n"]
CASES = {
    "edit": ({"f": "1\n2\n3\n"}, {"f": "1\nx\n3\n"}),
    "final newline": ({"f": "1", "g": "1\n", "h": "1\n2"}, {"f": "1\n", "g": "1", "h": "0\n2"}),
    "crlf": ({"f": "1\r\n2\r\n", "g": "1\n"}, {"f": "1\r\nx\r\n", "g": "1\r\n"}),
    "empty": ({"f": "", "g": "1\n", "h": ""}, {"f": None, "g": "", "h": "1\n", "i": ""}),
    "mode": (
        {"f": "1\n", "g": "1\n", "./g": 0o755, "b": b"\0"},
        {"f": 0o755, "g": "2\n", "./g": 0o644, "b": 0o755},
    ),
    "links": ({"f": Link("a"), "g": Link("a")}, {"f": Link("b c"), "g": None, "h": Link("../x")}),
    "link and file": ({"f": Link("a"), "g": "a"}, {"f": "a", "g": Link("a")}),
    "folder and file": ({"f": "1\n", "g/x": "1\n"}, {"f": {}, "f/x": "1\n", "g": "2\n"}),
    "odd names edited": (dict.fromkeys(ODD_NAMES, "1\n"), dict.fromkeys(ODD_NAMES, "2\n")),
    "odd names added": ({}, dict.fromkeys(ODD_NAMES, "")),
    "odd names deleted": (dict.fromkeys(ODD_NAMES, "1\n"), dict.fromkeys(ODD_NAMES)),
    "odd names made executable": (dict.fromkeys(ODD_NAMES, "1\n"), dict.fromkeys(ODD_NAMES, 0o755)),
}


def patches_for(bench, before, edits):
    bench.write(before)
    old = bench.take()
    bench.write(edits)
    return bench.run(bench.snapshots.patches(bench.changes(old, bench.take()))), old


def as_git_sees(found):
    return {
        path: (kind, mode & 0o100, data) for path, (kind, mode, data) in found.items() if kind != "folder"
    }


def assert_git_applies(bench, before, edits):
    found, old = patches_for(bench, before, edits)
    wanted, bench.root = bench.state(), bench.home / "copy"
    bench.run(bench.snapshots.export(old.id, bench.root))
    git(bench.root, "apply", stdin="".join(file.patch for file in found).encode())
    assert as_git_sees(bench.state()) == as_git_sees(wanted)
    return found


@needs_git
@pytest.mark.parametrize("case", CASES)
def test_git_applies_the_patches(bench, case):
    assert_git_applies(bench, *CASES[case])


@needs_git
@pytest.mark.parametrize("steps", [0, patches.MAX_FILE_STEPS])
def test_git_applies_random_edits_whatever_the_budget(bench, monkeypatch, steps):
    monkeypatch.setattr(patches, "MAX_FILE_STEPS", steps)
    chance, before, after = random.Random(0), {}, {}
    for name in map(str, range(150)):
        lines = chance.choices(LINES, k=chance.randrange(40))
        before[name] = "".join(lines)
        after[name] = "".join(
            chance.choices([line, "", line + chance.choice(LINES)], [9, 1, 1])[0] for line in lines
        )
    assert_git_applies(bench, before, after)


@needs_git
def test_a_file_that_is_hard_to_compare_still_gets_a_patch(bench):
    lines = [f"{n % 150}\n" for n in range(30_000)]
    assert_git_applies(bench, {"f": "".join(lines)}, {"f": "".join(reversed(lines))})


def test_a_small_edit_to_a_long_file_is_a_small_patch(bench):
    lines = "".join(f"line {n}\n" for n in range(5000))
    (file,), _ = patches_for(
        bench, {"f": lines}, {"f": lines.replace("line 9\n", "x\n").replace("line 4000\n", "")}
    )
    assert [line for line in file.patch.splitlines()[4:] if line[0] != " "] == [
        *("@@ -7,7 +7,7 @@", "-line 9", "+x", "@@ -3998,7 +3998,6 @@", "-line 4000")
    ]


def test_what_has_no_patch_is_named(bench, monkeypatch):
    monkeypatch.setattr(patches, "MAX_FILE_BYTES", 10)
    edits = {"binary": b"\0", "folder": {}, "large": "x" * 11, "latin": None, "private": 0o600}
    found, _ = patches_for(bench, {"latin": b"caf\xe9", "private": ""}, edits)
    assert [(file.path, file.status, file.is_binary, file.patch) for file in found] == [
        ("binary", "added", True, None),
        ("large", "added", False, None),
        ("latin", "deleted", True, None),
        ("private", "modified", False, None),
    ]
