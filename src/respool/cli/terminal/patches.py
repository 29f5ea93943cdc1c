"""Prints diffs: as coloured patches, or as counts of lines."""

from rich.text import Text

from respool.cli.output import one_line, out, print_table, say, table
from respool.cli.sanitize import visible
from respool.client.results import Diff, FileDiff

SECRET_NOTE = "ignored by git, so its content is not shown"

_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_HEADERS = ("diff --git ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")


def coloured(patch: str) -> Text:
    lines = visible(patch).removesuffix("\n").split("\n")
    return Text("\n").join(
        Text(line, "bold" if line.startswith(_HEADERS) else _STYLES.get(line[:1], "")) for line in lines
    )


def tally(patch: str | None) -> Text:
    """A patch's added and removed lines, such as `+3 -1`."""
    signs = [line[:1] for line in (patch or "").partition("\n@@")[2].split("\n")]
    counts = (Text(f"{sign}{signs.count(sign)}", _STYLES[sign]) for sign in "+-" if sign in signs)
    return Text(" ").join(counts)


def print_patches(diff: Diff) -> None:
    for file in diff.data:
        if file.patch:
            out.print(coloured(file.patch), soft_wrap=True)
    print_caveats(diff)


def print_tallies(diff: Diff) -> None:
    rows = table("Change", "File", "Lines")
    for file in diff.data:
        rows.add_row(
            file.status, one_line(file.path), tally(file.patch) if file.patch else why_no_patch(file)
        )
    if diff.data:
        print_table(rows)
    print_caveats(diff, missing_patches=False)


def print_caveats(diff: Diff, *, missing_patches: bool = True) -> None:
    """Say what a patch cannot."""
    for file in diff.data:
        if missing_patches and not file.patch:
            say(f"{one_line(file.path)} was {file.status} ({why_no_patch(file)}).", "yellow")
    for path in diff.uncovered:
        say(f"{one_line(path)} may differ too: no snapshot holds it.", "yellow")
    if not (diff.data or diff.uncovered):
        say("No file has changed.")


def why_no_patch(file: FileDiff) -> str:
    if file.secret:
        return SECRET_NOTE
    return "binary" if file.binary else "no patch"
