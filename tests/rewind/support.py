import os
import stat

from tests.support.native import shell


def state_of(folder):
    """Everything in a folder: each path's mode, and its bytes or where it leads."""
    state = {}
    for parent, folders, files in os.walk(folder):
        for path in (folder / parent / name for name in (*folders, *files)):
            content = str(path.readlink()) if path.is_symlink() else path.is_file() and path.read_bytes()
            state[str(path.relative_to(folder))] = stat.filemode(path.lstat().st_mode), content
    return state


def texts(folder):
    return {path: content.decode() for path, (mode, content) in state_of(folder).items() if mode[0] == "-"}


def turn(provider, session, command):
    """A run whose input is the command that it carries out."""
    provider.script(shell(command))
    run = session.say(command)
    assert run["status"] == "completed", run["error"]
    return run


def prompts(session):
    return [entry["text"] for entry in session.entries("user")]


def start_of(session):
    return session.checkpoints()[0]["id"]


def paths(listed):
    return sorted(each["path"] for each in listed)
