"""A run's progress, as a watcher on another node sees it."""

from tests.scripted import Failure
from tests.support.gates import waiting_for
from tests.support.native import Session, shell
from tests.team import test_nodes

pytestmark = test_nodes.pytestmark


def test_output_and_retries_cross_nodes(nodes, provider, folder):
    here, there = nodes
    session = Session.create(here, folder, approval="auto")
    provider.script(shell(f"echo hello; {waiting_for('gate')}"), Failure(503, "Busy", retry_after=50))
    run = session.start("work")
    with test_nodes.on(there, session).watch(progress=True) as watch:
        assert watch.until("output.updated")[-1]["text"] == "hello"
        (folder / "gate").touch()
        assert "Busy" in watch.until("retry.scheduled")[-1]["reason"]
        run.stop()
        assert watch.until("run.finished")[-1]["status"] == "stopped"
