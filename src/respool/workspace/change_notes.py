"""Names in a few words what the lines of a diff do not show."""

import stat
from collections.abc import Iterator

from respool.text import slices_of_lines
from respool.workspace.changes import FileNode, Kind, is_folder, is_unknown

_BOM = "\ufeff"


def of_nodes(before: FileNode | None, after: FileNode | None) -> Iterator[str]:
    """What can be told without reading either version."""
    if is_unknown(before) or is_unknown(after):
        return
    if before and after and before.kind is not after.kind:
        yield f"{_kind(before)} → {_kind(after)}"
    elif any(node and node.kind is Kind.LINK for node in (before, after)):
        yield "link"
    elif before and after:
        if before.mode != after.mode:
            yield f"mode {stat.S_IMODE(before.mode):03o} → {stat.S_IMODE(after.mode):03o}"
        if before.size and not after.size:
            yield "emptied"
    elif only := before or after:
        if not only.size:
            yield "empty"
        if after and after.mode & stat.S_IXUSR:
            yield "executable"


def of_texts(old: str, new: str) -> Iterator[str]:
    """For two versions of a text file."""
    old_ends, new_ends = _line_ends(old), _line_ends(new)
    if old_ends and new_ends and old_ends != new_ends:
        yield f"line ends {old_ends} → {new_ends}"
    elif old.removeprefix(_BOM) != new.removeprefix(_BOM) and plain(old) == plain(new):
        yield "line ends changed"
    if old.startswith(_BOM) != new.startswith(_BOM):
        yield f"byte order mark {'added' if new.startswith(_BOM) else 'removed'}"
    had_newline, has_newline = (text.endswith(("\n", "\r")) for text in (old, new))
    if old and new and had_newline != has_newline:
        yield f"final newline {'added' if has_newline else 'removed'}"


def differ_in_form(old: str, new: str) -> bool:
    """Whether a diff would show lines as changed that read the same."""
    return any(note.startswith(("line ends", "byte order mark")) for note in of_texts(old, new))


def plain(text: str) -> str:
    """Without a byte order mark, and with LF for every line end."""
    return text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")


def with_sizes(what: str, before: FileNode | None, after: FileNode | None) -> str:
    sizes = " → ".join(f"{node.size:,}" for node in (before, after) if node)
    return f"{what}, {sizes} {'byte' if sizes == '1' else 'bytes'}"


def _kind(node: FileNode) -> str:
    if is_folder(node):
        return "folder"
    return "link" if node.kind is Kind.LINK else "file"


def _line_ends(text: str) -> str | None:
    pairs, feeds, returns = (
        sum(piece.count(end) for piece in slices_of_lines(text)) for end in ("\r\n", "\n", "\r")
    )
    counts = {"CRLF": pairs, "LF": feeds - pairs, "CR": returns - pairs}
    used = [name for name, count in counts.items() if count]
    return "mixed" if len(used) > 1 else next(iter(used), None)
