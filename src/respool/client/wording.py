"""The words that every front end uses: for a message, a plan, a rewind or a compaction."""

from respool.client.git_wording import is_about_git
from respool.client.results import Compaction, Entry, FileConflict, Rewind
from respool.client.routes import RewindScope
from respool.text import counted

GO_AHEAD = "Go ahead with the plan."
SCOPE_LABELS: dict[RewindScope, str] = {
    "both": "the conversation and the files",
    "conversation": "the conversation",
    "files": "the files",
}
CONFLICTS = {
    "changed_since": "changed since the agent last wrote it",
    "changed_between": "changed by someone else between two turns",
    "contested": "another session was at work here at the same time",
    "no_folder": "its folder is gone",
    "not_empty": "a folder with other files is in its place",
    "after_crash": "changed after the server had stopped, so perhaps by you and not by the agent",
    "not_held": "no snapshot holds it, so it cannot be put back",
    "may_be_last_copy": "it may be all that is left of a file that no snapshot holds",
}
_ADVICE = {
    "after_crash": "Skip keeps it as it is now. Overwrite if the change was the agent's.",
    "not_held": "Get it back yourself first, or skip to go on without it.",
    "may_be_last_copy": "Skip keeps it. Overwrite only if you do not need that file.",
    "git_pushed": "Leave git as it is, and use `git revert` for what was pushed.",
    "git_not_ours": "Leave git as it is, or move the branch yourself.",
}
_GIT_ADVICE = "Skip leaves this repository's files as they are. Overwrite moves the files, and not git."
_UNCOVERED = {
    "not_held": "no snapshot holds it: it is too large, unreadable, or a dependency or build folder",
    "hard_link": "it has other hard links, which keep the changed content",
    "outside_workspace": "it is outside the session's folder",
}


def typed_text(entry: Entry) -> str:
    """A user's message, without the text of the files that went with it."""
    return entry.text if entry.typed_text is None else entry.typed_text


def advice_on(conflict: FileConflict) -> list[str]:
    advice = [_ADVICE[conflict.reason]] if conflict.reason in _ADVICE else []
    return [*advice, _GIT_ADVICE] if is_about_git(conflict) else advice


def uncovered_rows(plan: Rewind) -> list[tuple[str, str]]:
    """A label and a text for each path that a rewind cannot fully take back."""
    rows = []
    for path in plan.uncovered:
        reason = plan.why_uncovered.get(path, "not_held")
        rows.append(
            ("split" if reason == "hard_link" else "leave", f"{path} ({_UNCOVERED.get(reason, reason)})")
        )
    return rows


def describe_rewind(done: Rewind, scope: RewindScope) -> str:
    files = count_files(done)
    if files and scope != "conversation":
        return f"Rewound {SCOPE_LABELS[scope]}: {files}."
    if scope != "files":
        return "Rewound the conversation."
    return "No files were recorded, so none was rewound." if has_no_files(done) else "No file had to change."


def count_files(done: Rewind) -> str | None:
    """Such as `2 files changed, 1 skipped`. None if there were none of either."""
    moved = {file.path for file in done.files}
    skipped = sum(each.path not in moved and not is_about_git(each) for each in done.conflicts)
    if not (moved or done.conflicts):
        return None
    return f"{counted(len(moved), 'file')} changed" + (f", {skipped} skipped" if skipped else "")


def has_no_files(plan: Rewind) -> bool:
    return any(warning.code == "no_files_recorded" for warning in plan.warnings)


def describe_compaction(done: Compaction, *, is_forecast: bool = False) -> str:
    if done.warnings:
        return " ".join(warning.message for warning in done.warnings)
    if done.tokens_after >= done.tokens_before:
        if done.entry_id:  # an external agent's sizes are our estimate, and Codex does not show its summary
            return "Compacted."
        return f"There is nothing to compact: the context is {done.tokens_before:,} tokens."
    sizes = f"from {done.tokens_before:,} to {'about ' * is_forecast}{done.tokens_after:,} tokens"
    return f"The context would shrink {sizes}." if is_forecast else f"Compacted {sizes}."
