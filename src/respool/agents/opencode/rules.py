"""The `permission` settings that OpenCode's user wrote. Its defaults allow nearly everything, and do not count."""

import os

from respool.agents.external.permissions import fits_wildcard
from respool.safe_json import JsonObject, as_object, as_text
from respool.tools.commands import parse


def lists_as_allowed(call: JsonObject, name: str) -> bool:
    """Whether the settings that our plugin sent with a call allow it. Of the rules that fit, the last decides."""
    rules = [rule for settings in call.get("permissions") or () for rule in _rules_for(name, settings)]
    actions = [
        next((action for pattern, action in reversed(rules) if _fits(pattern, subject)), None)
        for subject in _subjects(call, name)
    ]
    return all(action == "allow" for action in actions)


def _rules_for(name: str, settings: object) -> list[tuple[str, object]]:
    """Each pattern with its action. An action that stands alone is for everything."""
    return [
        rule
        for permission, actions in _spelled_out(settings).items()
        if fits_wildcard(permission, name)
        for rule in _spelled_out(actions).items()
    ]


def _spelled_out(settings: object) -> JsonObject:
    return {"*": settings} if isinstance(settings, str) else as_object(settings)


def _subjects(call: JsonObject, name: str) -> list[str | None]:
    """What patterns are held against. None is something that we cannot tell."""
    arguments = call["args"]
    if name == "bash":
        commands = parse(as_text(arguments.get("command"))) or ()
        return [" ".join(word or "$?" for word in each.words) for each in commands] or [None]
    if name == "edit" and (path := as_text(arguments.get("filePath"))) and call.get("worktree"):
        return [os.path.relpath(os.path.join(call["directory"], path), call["worktree"])]  # noqa: PTH118
    return [as_text(arguments.get("url")) or None]


def _fits(pattern: str, subject: str | None) -> bool:
    return pattern == "*" if subject is None else fits_wildcard(pattern, subject)
