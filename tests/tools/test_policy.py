import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from respool.config import Settings, load_settings
from respool.tools.policy import Action, Rule, decide, rules_granting


def rule(action, prefix=None, tool="shell"):
    return Rule(tool=tool, prefix=prefix, action=action)


def shell(command):
    return Action("shell", "execute", command)


RULES = [rule("allow", words) for words in ("ls", "git", "echo", "find", "printf", "timeout")]
RULES += [rule("ask", "git commit"), rule("deny", "rm"), rule("deny", "git push")]


@pytest.mark.parametrize(("effect", "expected"), [("read", "allow"), ("write", "ask"), ("execute", "ask")])
def test_without_rules_only_reading_goes_unasked(effect, expected):
    assert decide(Action("tool", effect), [], [], "ask") == expected
    assert decide(Action("tool", effect), [], [], "auto") == "allow"


def test_the_strictest_rule_that_fits_a_tool_wins_in_any_order():
    rules = [rule("allow", tool="hub__*"), rule("deny", tool="hub__delete_*"), rule("ask", tool="read")]
    for order in (rules, rules[::-1]):
        assert decide(Action("hub__list", "execute"), order, [], "ask") == "allow"
        assert decide(Action("hub__delete_all", "execute"), order, [], "auto") == "deny"
        assert decide(Action("read", "read"), order, [], "auto") == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "ls -l *.py $HOME ~ && git status | echo; ls &",
        "echo 'a; rm x' \"b && rm y\" c\\;rm # ; rm z",
        "echo '$(rm x)' \"\\$(rm x)\"",
        "ls 2>&1 >/dev/null\n\nls \\\n -l &> /dev/null",
        "git apply < fix.patch",
        "find . -name '*.py'",
        "timeout 5 ls",
    ],
)
def test_a_line_of_allowed_commands_is_allowed(command):
    assert decide(shell(command), RULES, [], "ask") == "allow"


@pytest.mark.parametrize(
    "command", ["lsof", "./ls", "ls; make", "ls | make", "ls & make", "ls\nmake", "ls\r", ""]
)
def test_one_part_without_a_rule_gets_the_default(command):
    assert decide(shell(command), RULES, [], "ask") == "ask"
    assert decide(shell(command), RULES, [], "auto") == "allow"


@pytest.mark.parametrize("approval", ["ask", "auto"])
@pytest.mark.parametrize(
    "command",
    [
        "git commit -m x",
        "git -C src push",
        "git $VERB",
        "git pus{h,}",
        "echo $(make)",
        'echo "`make`"',
        "ls <(make)",
        "ls > file",
        "ls >&file",
        "ls >/dev/null/../../file",
        "ls < /dev/tcp/127.0.0.1/1",
        "ls &>/dev/null make",
        "ls <<EOF\nx\nEOF",
        "PATH=. ls",
        "export PATH=.; ls",
        "printf -v PATH .; ls",
        "echo ${X:=y}",
        "echo $((X))",
        "$'\\x72m' x",
        "/bin/r? x",
        "ls() { make; }; ls",
        "find . -exec make \\;",
        "echo cm0geA== | base64 -d | sh",
        'timeout 5 "$PROGRAM"',
        "echo 'unclosed",
        pytest.param("ls " * 10_000, id="too long"),
    ],
)
def test_what_might_hide_a_guarded_command_asks(command, approval):
    assert decide(shell(command), RULES, [], approval) == "ask"


@pytest.mark.parametrize("approval", ["ask", "auto"])
@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "ls && git push origin",
        "/bin/rm x",
        "\\rm x",
        "r''m x",
        "r\\\nm x",
        "2>&1 rm x",
        "rm x > log",
        "X=1 rm x",
        "echo $(rm x)",
        "(rm x)",
        "if true; then rm x; fi",
        "sudo -u me rm x",
        "timeout 5 rm x",
        "ls | xargs rm",
        "bash -c 'ls; git push'",
        "find . -exec rm {} +",
    ],
)
def test_a_denied_command_is_denied_however_it_is_written_or_granted(command, approval):
    granted = [*rules_granting(shell(command)), rule("allow"), rule("allow", "rm")]
    assert decide(shell(command), RULES, granted, approval) == "deny"


def test_auto_runs_an_unreadable_line_when_no_rule_guards_a_command():
    assert decide(shell("echo $(date) > now"), [rule("deny", "rm", tool="other")], [], "auto") == "allow"


@pytest.mark.parametrize(
    ("approved", "covered", "not_covered"),
    [
        ("git status -s", "git status --long", "git reset --hard"),
        ("ls a && make test", "make test; ls b", "make test install"),
        ("rm build.log", "rm 'build.log'", "rm build.log -r src"),
        ("python3 -c 'print(1)'", "python3 -c 'print(1)'", "python3 -c 'print(2)'"),
        ("sudo ls", "sudo ls", "sudo ls; sudo make"),
        ("echo 1 | python3", "echo 2", "python3"),
        ("echo; sh", "sh", "echo make |\n sh"),
        ("sh", "sh", "sh < script"),
        ("ls; rm *.pyc", "ls", "rm *.py"),
    ],
)
def test_a_grant_is_narrow(approved, covered, not_covered):
    granted = [Rule.model_validate_json(each.model_dump_json()) for each in rules_granting(shell(approved))]
    assert decide(shell(covered), [], granted, "ask") == "allow"
    assert decide(shell(not_covered), [], granted, "ask") == "ask"


def test_an_unreadable_line_grants_nothing():
    assert rules_granting(shell("ls $(make)")) == []


def test_a_grant_for_a_tool_covers_no_other_tool_and_no_command():
    granted = rules_granting(Action("a*", "write"))
    assert decide(Action("a*", "write"), [rule("ask", tool="*")], granted, "ask") == "allow"
    assert decide(Action("ab", "write"), [], granted, "ask") == "ask"
    assert decide(Action("a*", "execute", "make"), [], granted, "ask") == "ask"


def test_a_grant_does_not_lift_a_narrower_rule_that_asks():
    rules, granted = (
        [rule("ask", "git"), rule("ask", "git commit --amend")],
        rules_granting(shell("git commit")),
    )
    assert decide(shell("git commit -m x"), rules, granted, "ask") == "allow"
    assert decide(shell("git commit --amend"), rules, granted, "ask") == "ask"


def test_rules_are_read_from_the_config_file(tmp_path):
    (tmp_path / "config.toml").write_text(
        '[[tools.rules]]\nTool = "shell"\nprefix = "git  push"\naction = "Deny"'
    )
    assert load_settings(tmp_path / "config.toml").tools.rules == [rule("deny", ["git", "push"])]


@pytest.mark.parametrize("prefix", ["", " ", [], "'open"])
def test_an_empty_or_broken_prefix_is_refused(prefix):
    with pytest.raises(ValidationError):
        rule("allow", prefix)


def test_the_example_in_the_manual_is_true():
    manual = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    examples = [Settings(**tomllib.loads(block)) for block in re.findall(r"(?s)```toml(.*?)```", manual)]
    rules = max((each.tools.rules for each in examples), key=len)
    rows = re.findall(r"(?m)^\| `(.+)` \| (allow|ask|deny) \| (allow|ask|deny) \|", manual)
    assert rows
    for command, *expected in rows:
        assert [decide(shell(command), rules, [], mode) for mode in ("ask", "auto")] == expected, command
