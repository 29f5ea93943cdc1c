"""The bell and the desktop notification."""

import os
import re
import sys

import pytest

from respool.cli.attention import notify

UNRULY = "a;b\n\x1b]52;c\a\x9c<b>"
PLAIN = "a,b ␛]52,c␇\ufffd\u2039b\u203a"


@pytest.fixture
def sent(monkeypatch):
    """What a terminal with these variables gets."""

    def send(body=UNRULY, **variables):
        master, slave = os.openpty()
        with (
            os.fdopen(master, "rb", 0) as screen,
            os.fdopen(slave, "w") as file,
            monkeypatch.context() as patch,
        ):
            patch.setattr(os, "environ", variables)
            patch.setattr(sys, "stderr", file)
            notify("Done", body)
            print("$", end="", file=file, flush=True)
            received = b""
            while not received.endswith(b"$"):
                received += screen.read(4096)
        return re.sub("i=[0-9a-f]+", "i=ID", received[:-1].decode())

    return send


def test_each_terminal_gets_its_own_sequence_and_text_stays_text(sent):
    assert sent(TERM="xterm") == "\a"
    assert sent(TERM="xterm-kitty") == f"\x1b]99;i=ID:d=0;Done\x1b\\\x1b]99;i=ID:p=body;{PLAIN}\x1b\\\a"
    assert sent(TERM_PROGRAM="iTerm.app", KITTY_WINDOW_ID="1") == f"\x1b]9;Done: {PLAIN}\x1b\\\a"
    assert sent(TERM="foot") == f"\x1b]777;notify;Done;{PLAIN}\x1b\\\a"
    assert sent("x" * 5000, TERM="foot").count("x") == 199
    in_tmux = sent("ok", TERM="tmux-256color", TMUX="1", WEZTERM_PANE="0")
    assert in_tmux == "\x1bPtmux;\x1b\x1b]777;notify;Done;ok\x1b\x1b\\\x1b\\\a"


def test_the_setting_chooses_and_a_pipe_gets_nothing(sent, capfd):
    assert sent(TERM="foot", RESPOOL_NOTIFY="Off") == ""
    assert sent(TERM="foot", RESPOOL_NOTIFY="bell") == "\a"
    assert "must be one of auto, off" in sent(RESPOOL_NOTIFY="loud")
    notify("Done", "ok")
    assert capfd.readouterr() == ("", "")
