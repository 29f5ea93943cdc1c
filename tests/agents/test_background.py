"""A rewind ends an idle agent, and says beforehand what its tools have left running."""

from tests.scripted import Reply
from tests.support.native import is_alive, pid_in


def test_what_an_agent_left_running_is_named_before_a_rewind_ends_it(external_agent, tmp_path):
    bench, note = external_agent, tmp_path / "background"
    session = bench.open()
    start = session.checkpoints()[0]["id"]
    bench.turn(1)
    assert session.rewind(start, dry_run=True)["warnings"] == []

    command = f"setsid sleep 321 >/dev/null 2>&1 </dev/null & echo $! > {note}; sleep 0.2"
    bench.provider.script(bench.shell(command), Reply("started"))
    session.say("question-2")
    shown = session.rewind(start, dry_run=True)
    assert shown["warnings"][0]["message"].endswith("again: sleep 321")
    session.rewind(start, plan=shown["plan"])
    assert not is_alive(pid_in(note))
