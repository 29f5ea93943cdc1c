import os
import random
import re

import pytest

from tests.workspace.bench import Link, git, needs_git


@pytest.fixture
def bench(bench):
    """With ignored files not held, what a snapshot covers shows what the rules say."""
    bench.restart(hold_ignored=False)
    return bench


NAMES = ["a", "b", "ab", "a.b", "A", "1", "é", "a ", " a", "#a", "!a", "a\nb", "[a]", "*", "-", "]", "\\"]
PIECES = [
    *(
        "a",
        "a",
        "b",
        "*",
        "*",
        "**",
        "/",
        "/",
        "/",
        "?",
        "??",
        ".",
        " ",
        "\\ ",
        "#",
        "\\#",
        "\\!",
        "\\*",
        "\\",
        "é",
    ),
    *(
        "[ab]",
        "[!a]",
        "[^b]",
        "[a-b]",
        "[b-a]",
        "[]]",
        "[a-]",
        "[",
        "[[:upper:][:digit:]]",
        "[[:no:]]",
        "[\\]]",
    ),
    *("**/", "/**", "/**/"),
]
ROUNDS = int(os.environ.get("ROUNDS", 25))


def kept_by_git(root):
    return set(
        map(os.fsdecode, git(root, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1])
    )


def kept_by_us(bench, empty):
    return {path for path, _, node in bench.changes(empty, bench.take()).changes if node.kind != "folder"}


def random_rules(chance):
    lines = (
        chance.choice(["", "", "!"]) + "".join(chance.choices(PIECES, k=chance.randint(1, 3)))
        for _ in range(chance.randint(1, 6))
    )
    return chance.choice(["", "\ufeff"]) + chance.choice(["\n", "\r\n"]).join(
        # Some versions of git read `a**/` as `a` and `**/`, against their own manual.
        line
        for line in lines
        if not re.search(r"[^/*!]\*\*+(/|$)|.!\*\*", line)
    )


@needs_git
@pytest.mark.usefixtures("trusting")
def test_random_rules_ignore_what_git_ignores(bench):
    git(bench.root, "init")
    empty, chance = bench.take(), random.Random(0)
    bench.write({f"{folder}{name}": "" for folder in ("", "a/", "a/b/", "b/", "b/a/") for name in NAMES[2:]})
    bench.write({"a/a": "", "a/b/a": "", "a/b/b": "", "b/b": Link("a")})
    for _ in range(ROUNDS):
        rules = {file: random_rules(chance) for file in (".gitignore", "a/.gitignore", ".git/info/exclude")}
        bench.write(rules)
        assert kept_by_us(bench, empty) == kept_by_git(bench.root), rules


@needs_git
@pytest.mark.parametrize(
    "rules",
    [
        "*.log\n!src",
        "src/\n!src/keep.py",
        "src/*\n!src/keep.py",
        "*\n!*/\n!*.py",
        "/x.log",
        "src/**\n!src/**/",
        "**/deep/*.log",
        "src/**/x.log",
        "x.log/",
    ],
)
def test_common_rules_ignore_what_git_ignores(bench, rules):
    git(bench.root, "init")
    empty = bench.take()
    bench.write(dict.fromkeys(["x.log", "src/x.log", "src/keep.py", "src/deep/x.log", "src/deep/y.py"], ""))
    bench.write({".gitignore": rules})
    assert kept_by_us(bench, empty) == kept_by_git(bench.root)


def test_no_pattern_takes_exponential_time(bench):
    names = {"a" * 200, "a/" * 60 + "file"}
    bench.write({".gitignore": "*a" * 40 + "*b\n" + "**/a/" * 25 + "**/b"} | dict.fromkeys(names, ""))
    assert bench.covered(bench.take()) == {".gitignore", *names}


def test_a_nested_repository_has_its_own_rules(bench):
    bench.write({".gitignore": "*.log", "nested/.git/info/exclude": "*.tmp"})
    bench.write(dict.fromkeys(["a.log", "a.tmp", "nested/a.log", "nested/a.tmp"], ""))
    assert bench.covered(bench.take()) == {".gitignore", "a.tmp", "nested/a.log"}


@pytest.mark.parametrize(("outer", "kept"), [("/work/build", {"a"}), ("*", {"a", "build/b"})])
def test_a_repository_around_the_workspace_counts_unless_it_ignores_all_of_it(bench, outer, kept):
    bench.write({"../.git": {}, "../.gitignore": outer, "a": "", "build/b": ""})
    assert bench.covered(bench.take()) == kept


def test_forcing_a_path_covers_nothing_beside_it(bench):
    bench.write({".gitignore": "build", "build/a/x": "", "build/a/y": "", "build/b": "", ".git/config": ""})
    assert bench.covered(bench.take(["build/a/x", ".git/config"])) == {".gitignore", "build/a/x"}
    assert bench.covered(bench.take()) == {".gitignore"}


def test_an_ignore_file_counts_even_if_it_is_too_large_to_keep(bench):
    bench.restart(max_file_bytes=3, hold_ignored=False)
    bench.write({".gitignore": "secret", "secret": "1", "a": "1"})
    assert bench.covered(bench.take()) == {"a"}
