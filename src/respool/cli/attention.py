"""Calls a person back to their terminal, with its bell and its desktop notification.

RESPOOL_NOTIFY chooses how: `auto` (the default), `off`, `bell`, or one of `osc9`, `osc99` and `osc777`.
"""

import os
import secrets
from contextlib import suppress

from respool.cli.output import err, one_line, say

_BELL, _ESCAPE, _END = "\a", "\x1b", "\x1b\\"
_MAX_CHARACTERS = 200
_METHODS = ("auto", "off", "bell", "osc9", "osc99", "osc777")

# Each terminal's name in TERM, TERM_PROGRAM or LC_TERMINAL, a variable that it sets, and the sequence that it reads.
# tmux replaces the first two with its own name, and keeps the rest.
_TERMINALS = (
    ("kitty", "KITTY_WINDOW_ID", "osc99"),
    ("ghostty", "GHOSTTY_RESOURCES_DIR", "osc777"),
    ("wezterm", "WEZTERM_PANE", "osc777"),
    ("iterm", "ITERM_SESSION_ID", "osc9"),
    ("foot", None, "osc777"),
    ("rxvt", None, "osc777"),
)
# A semicolon separates a sequence's fields, and Linux desktops read tags in a notification.
_PLAIN = str.maketrans({";": ",", "<": "\u2039", ">": "\u203a"})


def notify(title: str, body: str) -> None:
    """Ring the bell and send a desktop notification, if standard error is a terminal. The cursor stays put."""
    method = os.environ.get("RESPOOL_NOTIFY", "").strip().lower() or "auto"
    if method == "off" or not err.file.isatty() or err.is_dumb_terminal:
        return
    if method not in _METHODS:
        say(f"RESPOOL_NOTIFY is {method}, but must be one of {', '.join(_METHODS)}.", "yellow")
    sequences = _sequences(_detected() if method == "auto" else method, _plain(title), _plain(body))
    if os.environ.get("TMUX"):
        sequences = [_through_tmux(each) for each in sequences]
    with suppress(OSError):  # the terminal has been closed
        os.write(err.file.fileno(), ("".join(sequences) + _BELL).encode())


def _detected() -> str:
    names = " ".join(os.environ.get(each, "") for each in ("TERM", "TERM_PROGRAM", "LC_TERMINAL")).lower()
    by_name = [method for name, _, method in _TERMINALS if name in names]
    by_variable = [method for _, variable, method in _TERMINALS if variable and os.environ.get(variable)]
    return [*by_name, *by_variable, "bell"][0]


def _plain(text: str) -> str:
    line = one_line(text).translate(_PLAIN)
    return line if len(line) <= _MAX_CHARACTERS else f"{line[: _MAX_CHARACTERS - 1]}…"


def _sequences(method: str, title: str, body: str) -> list[str]:
    name = secrets.token_hex(4)  # kitty joins a title and a body by it
    contents = {
        "osc9": [f"9;{title}: {body}"],
        "osc99": [f"99;i={name}:d=0;{title}", f"99;i={name}:p=body;{body}"],
        "osc777": [f"777;notify;{title};{body}"],
    }
    return [f"{_ESCAPE}]{content}{_END}" for content in contents.get(method, [])]


def _through_tmux(sequence: str) -> str:
    """tmux hands this to the terminal outside it, if its `allow-passthrough` option is on."""
    return f"{_ESCAPE}Ptmux;{sequence.replace(_ESCAPE, _ESCAPE * 2)}{_END}"
