"""The words that every front end uses: for a message, a plan, a rewind, a compaction or a cost."""

from decimal import Decimal

from respool.client.git_wording import git_outcome, git_plan, is_about_git
from respool.client.results import Compaction, Entry, FileConflict, Rewind, Total
from respool.client.routes import RewindScope
from respool.text import counted, one_line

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


def rewind_lines(plan: Rewind) -> list[str]:
    """All that a rewind would do, as a table in plain text."""
    conflicting = {conflict.path for conflict in plan.conflicts}
    files = [file for file in plan.files if file.path not in conflicting]
    unlisted = plan.discarded_turns - len(plan.discarded_prompts)
    turns = [*([counted(unlisted, "earlier turn")] if unlisted else []), *plan.discarded_prompts]
    return [
        *(_row("take back", one_line(turn, 200)) for turn in turns),
        *(_row("move back", f"{each.moved_from} → {each.path}") for each in files if each.moved_from),
        *(_row(each.action, each.path) for each in files if not each.moved_from),
        *conflict_lines(plan),
        *(_row(*row) for row in uncovered_rows(plan)),
        *(_row(*row) for row in git_plan(plan)),
        *(warning.message for warning in plan.warnings),
    ]


def conflict_lines(plan: Rewind) -> list[str]:
    lines = []
    for conflict in plan.conflicts:
        why = conflict.message or CONFLICTS.get(conflict.reason, conflict.reason)
        lines.append(_row("conflict", f"{conflict.path}: {why}"))
        lines += [_row("", advice) for advice in advice_on(conflict)]
    return lines


def rewind_outcome(done: Rewind, scope: RewindScope) -> list[str]:
    """Sentences on what a rewind did to the conversation, the files and git."""
    sentences = [describe_rewind(done, scope), *(text for text, _ in git_outcome(done))]
    if done.uncovered:
        sentences.append(f"Not fully taken back: {', '.join(done.uncovered)}.")
    return sentences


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


def dollars(amount: Decimal | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < Decimal("0.0001"):
        return "<$0.0001"
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def cost_of(total: Total) -> str:
    """With a plus if some calls have no price."""
    return dollars(total.cost_usd) + ("+" if total.calls_without_price and total.cost_usd is not None else "")


def _row(label: str, text: str) -> str:
    return f"{label:<9} {text}"
