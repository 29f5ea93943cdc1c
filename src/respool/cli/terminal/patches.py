"""Prints diffs: as coloured patches, or as counts of lines."""

from rich.text import Text

from respool.cli.output import one_line, out, print_table, say, table
from respool.cli.sanitize import visible
from respool.client.results import Diff, FileDiff, MovedFile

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


def readable(file: FileDiff | MovedFile) -> str:
    """Its patch for a person to read: a line of which only the end changed is not in it."""
    return file.readable_patch or file.patch or ""


def summary(file: FileDiff | MovedFile) -> Text:
    """A file's counts of lines, and what those do not tell, such as `+3 -1 (mode 644 → 755)`."""
    remarks = _remarks(file)
    parts = (tally(readable(file)), Text(f"({remarks})" if remarks else "", "dim"))
    return Text(" ").join(filter(None, parts))


def print_patches(diff: Diff) -> None:
    for file in diff.data:
        if file.patch:
            out.print(coloured(readable(file)), soft_wrap=True)
    print_caveats(diff)


def print_tallies(diff: Diff) -> None:
    rows = table("Change", "File", "Lines")
    for file in diff.data:
        rows.add_row(file.status, one_line(file.path), summary(file))
    if diff.data:
        print_table(rows)
    print_caveats(diff, of_files=False)


def print_caveats(diff: Diff, *, of_files: bool = True) -> None:
    """Say what a patch cannot."""
    for file in diff.data:
        if of_files and (file.notes or not file.patch):
            say(f"{one_line(file.path)} was {file.status} ({_remarks(file) or 'no patch'}).", "yellow")
    for path in diff.uncovered:
        say(f"{one_line(path)} may differ too: no snapshot holds it.", "yellow")
    if not (diff.data or diff.uncovered):
        say("No file has changed.")


def _remarks(file: FileDiff | MovedFile) -> str:
    return "; ".join([*file.notes, SECRET_NOTE] if file.secret else file.notes)
