"""Codex's own rules. It runs what they allow without telling us first, so they must not allow what ours deny."""

import ast
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from respool.agents.external.driver import AgentError, Launch
from respool.tools.commands import program_of


@dataclass(frozen=True, slots=True)
class _Rule:
    """A `prefix_rule`. Each word of its `pattern` has alternatives. A pattern that is computed is left empty."""

    file: Path
    pattern: list[list[str]]
    allows: bool

    def overlaps(self, words: tuple[str, ...]) -> bool:
        if not (words and self.pattern):
            return True
        programs = [program_of(word) for choices in self.pattern[:1] for word in choices]
        pairs = zip(words[1:], self.pattern[1:], strict=False)
        return program_of(words[0]) in programs and all(word in choices for word, choices in pairs)

    def holds_back(self, words: tuple[str, ...]) -> bool:
        return not self.allows and 0 < len(self.pattern) <= len(words) and self.overlaps(words)


def require_no_conflict(launch: Launch) -> None:
    """Refuse to work with rules that would let a denied command past us. This blocks."""
    rules = [rule for file in _files(launch) for rule in _rules_in(file)] if launch.denied else []
    for words in launch.denied:
        allowing = next((rule for rule in rules if rule.allows and rule.overlaps(words)), None)
        if allowing and not any(rule.holds_back(words) for rule in rules):
            denied = f"`{shlex.join(words)}`" if words else "all commands"
            cause = f"Respool's config denies {denied}, which Codex's rules may allow without asking."
            advice = (
                f'Add this line to {allowing.file}: prefix_rule(pattern={list(words)}, decision="prompt")'
            )
            advice = advice if words else f"Take the rules that allow out of {allowing.file}."
            raise AgentError(f"{cause} {advice}", code="agent_rules_conflict")


def files_that_allow(launch: Launch) -> list[Path]:
    """The files with a rule that lets some command past us. This blocks."""
    return [file for file in _files(launch) if any(rule.allows for rule in _rules_in(file))]


def _files(launch: Launch) -> list[Path]:
    home = Path(launch.environment.get("HOME") or Path.home())
    folders = [launch.workspace, *launch.workspace.parents]
    top = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    configs = [Path(launch.environment.get("CODEX_HOME") or home / ".codex"), Path("/etc/codex")]
    configs += [folder / ".codex" for folder in folders[: top + 1]]
    return [file for config in configs for file in sorted(config.glob("rules/*.rules")) if file.is_file()]


def _rules_in(file: Path) -> Iterator[_Rule]:
    """Rules are in Starlark, which has Python's syntax. Codex uses no file that it cannot read."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            match node:
                case ast.Call(func=ast.Name(id="prefix_rule")):
                    yield _rule_of(file, node)


def _rule_of(file: Path, call: ast.Call) -> _Rule:
    given: dict[str | None, ast.expr] = dict(zip(("pattern", "decision"), call.args, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords}
    decision = given.get("decision")
    allows = not isinstance(decision, ast.Constant) or decision.value == "allow"
    try:
        words = ast.literal_eval(given["pattern"])
        pattern = [[word] if isinstance(word, str) else [*map(str, word)] for word in words]
    except (KeyError, TypeError, ValueError):
        pattern = []
    return _Rule(file, pattern, allows)
