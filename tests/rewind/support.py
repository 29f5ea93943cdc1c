import os
import stat
import subprocess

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


def git(folder, *arguments):
    """What a git command prints. Nothing of the developer's own config counts."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


def fill(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def repository(folder, files):
    """Make a folder a repository on `main`, with one commit of these files. Returns that commit."""
    fill(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.com")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "First")
    return git(folder, "rev-parse", "HEAD")


def work_tree(folder):
    """`state_of`, without what is in git's own folders."""
    return {path: state for path, state in state_of(folder).items() if ".git" not in path.split("/")[:-1]}


def refusal(session, part, **body):
    """The error of a request that must be a conflict."""
    reply = session.post(part, **body)
    assert reply.status_code == 409, reply.text
    return reply.json()["error"] | {name: value for name, value in reply.json().items() if name != "error"}


def reasons(answer):
    return {each["path"]: each["reason"] for each in answer["conflicts"]}
