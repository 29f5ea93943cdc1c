"""The program that an agent runs for each of its events, with the event as JSON on standard input.

It runs twice a turn, so it loads little. It always exits with 0, and prints only what the agent is to use.
Claude Code and Codex send their own events. Our code in Pi and OpenCode sends the server's, and `undo`.
Both kinds are answered in the form that Claude Code and Codex read.
"""

import json
import os
import sys
import time
from contextlib import suppress

from respool.errors import SetupError
from respool.recording.command import ISOLATED, UNDO, HookCommand, flag, own_environment
from respool.recording.delivery import WAIT_SECONDS, Json, deliver, wait_for
from respool.recording.failures import note_failure

EVENTS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "Stop": "stop",
    "StopFailure": "stop",
    "Interrupt": "stop",
    "PostCompact": "note",
    "SessionEnd": "end",
}

_MAX_PROMPT = 2000
_CODEX_INTERRUPT_SECONDS = 2.0  # Codex ends that hook after 3


def main() -> None:
    began = time.time()
    command = HookCommand.parse(sys.orig_argv)
    given = sys.stdin.buffer.read()  # an agent reports a hook that leaves its input unread
    if command is None or os.environ.get("RESPOOL_DRIVEN"):
        return
    try:
        event = _event_of(command.agent, json.loads(given.decode(errors="replace")))
        output = _handle(command, event, began) if event else None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = f"The agent's event could not be read ({type(error).__name__})."
        note_failure(command.data, command.agent, "unknown", reason)
    except (SetupError, OSError) as error:
        note_failure(command.data, command.agent, "unknown", str(error))
    else:
        if output:
            print(json.dumps(output), flush=True)


def _event_of(agent: str, given: Json) -> Json | None:
    """The event as the server takes it. None for one that is not part of the user's own conversation."""
    if agent in ("pi", "opencode"):
        return given
    name = given["hook_event_name"]
    is_compaction = name == "SessionStart" and given.get("source") == "compact"  # PostCompact reports it
    if given.get("agent_id") or is_compaction or name not in EVENTS:
        return None
    pid = flag(sys.argv, "pid")
    event = {
        "event": EVENTS[name],
        "session": given["session_id"],
        "file": given.get("transcript_path") or None,
        # Claude Code's `cwd` follows its shell.
        "cwd": (os.environ.get("CLAUDE_PROJECT_DIR") if agent == "claude" else None) or given["cwd"],
        "pid": int(pid) if pid else None,
    }
    if event["event"] == "stop":
        return event | {"is_interrupted": name == "Interrupt"}
    if event["event"] == "prompt":
        is_undo = given["prompt"].strip() in (UNDO, f"/{UNDO}")
        return event | ({"event": "undo"} if is_undo else {"prompt": given["prompt"]})
    return event


def _handle(command: HookCommand, event: Json, began: float) -> Json | None:
    if event["event"] == "undo":
        return {"decision": "block", "reason": _undo(command, event, began)}
    if "prompt" in event:
        event["prompt"] = event["prompt"][:_MAX_PROMPT]
    seconds = wait_for(command, event["event"])
    if command.agent == "codex" and event.get("is_interrupted"):
        seconds = min(seconds, _CODEX_INTERRUPT_SECONDS)
    answer = deliver(command, event, began, seconds)
    if not (event["event"] == "prompt" and answer and answer.get("context")):
        return None
    return {
        "hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": answer["context"]}
    }


def _undo(command: HookCommand, event: Json, began: float) -> str:
    """Put back the files of this session's last turn. Returns what to show the user."""
    import subprocess

    answer = None
    with suppress(SetupError):
        answer = deliver(command, event | {"event": "note"}, began, WAIT_SECONDS["prompt"])
    if answer is None:
        return "Nothing was undone, since Respool did not answer. `respool doctor` says why."
    if not answer.get("session_id"):
        return "Nothing was undone, since Respool has recorded no turn of this conversation."
    rewind = ["rewind", "--scope=files", "--yes", *command.flags, answer["session_id"]]
    done = subprocess.run(
        [sys.executable, ISOLATED, "-m", "respool", *rewind],
        cwd=event["cwd"],
        env=own_environment() | {"NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Esc in the agent must not leave a rewind half done
    )
    return done.stdout.decode(errors="replace").strip()


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # whatever went wrong, the agent must not see it
