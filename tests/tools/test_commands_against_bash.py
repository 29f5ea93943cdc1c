"""Whenever the parser claims to have read a line, real bash must run nothing else and write nothing."""

import random
import re
import shutil
import subprocess

import pytest

from respool.tools.commands import parse

BASH = shutil.which("bash")
LINES = 600

# No program can be found, so bash hands every command to this function, which reports its input and words.
RECORDER = r"""
exec 9>&1 >/dev/null 2>&1
command_not_found_handle() {
    local input=alone words
    [[ -p /dev/stdin || /dev/stdin -ef p ]] && input=fed
    IFS=$'\1'; words="$*"
    printf '%s\1%s\2' $input "${words//$'\n'/$'\3'}" >&9
}
"""

PLAIN = ["p", "q", " p", " q ", " ", "; p", " && q", " | p", "\nq", "'p q'", '"p; q"', "$V", '"$V"']
ODD = [
    *"'\"\\$`;&|<>(){}[]#*?~=!,-12\n\t\ré\u00a0",
    *["\\\n", "\\'", '\\"', "\\\\", "||", "|&", "&>", ">&", "2>&1", ">/dev/null", "&>/dev/null", " <p", "<<"],
    *["$(q)", "`q`", "${V}", "$'", '$"', "$[", "{p,q}", "V=", " #", '"$"', "''", '"\\$(q)"', '"\\\\"'],
]


def readable_lines(count):
    chance = random.Random(4)
    while count:
        pieces = [chance.choice(chance.choice([PLAIN, ODD])) for _ in range(chance.randint(2, 9))]
        line = chance.choice(["", "p ", "p "]) + "".join(pieces)
        if (commands := parse(line)) is not None:
            count -= 1
            yield line, commands


def run_by_bash(line, folder):
    # Should the parser be wrong, the line still can write only in `folder`.
    script = RECORDER + line.replace("/dev/null", "null")
    env = {"PATH": str(folder / "none"), "HOME": "home", "V": "v ; w"}
    ran = subprocess.run(
        [BASH, "-c", script], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
    )
    records = ran.stdout.decode().replace("\3", "\n").split("\2")[:-1]
    return [record.split("\1", 1) for record in records]


def foresees(command, source, words):
    pattern = "".join(
        "(\1.*)?" if word is None else re.escape("\1" + word.replace("/dev/null", "null"))
        for word in command.words
    )
    return re.fullmatch(pattern, "\1" + words, re.DOTALL) and (command.is_fed or source == "alone")


def test_bash_runs_what_the_parser_read_and_nothing_else(tmp_path):
    if not BASH or not run_by_bash("p", tmp_path):
        pytest.skip("needs bash 4 or later")
    (tmp_path / "p").touch()
    whole = 0
    for line, commands in readable_lines(LINES):
        ran = run_by_bash(line, tmp_path)
        for source, words in ran:
            assert any(foresees(command, source, words) for command in commands), (line, ran, commands)
        assert len(ran) <= len(commands), line
        assert {path.name for path in tmp_path.iterdir()} <= {"p", "null"}, line
        whole += len(ran) == len(commands)
    # The rest are syntax errors, or skip a command after `||` or a missing input.
    assert whole > LINES * 0.7
