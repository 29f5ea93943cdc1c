import threading
from contextlib import ExitStack

import pytest

from tests.support.forking import ForkedServer
from tests.support.server import ProcessServer
from tests.tracing.collector import Collector

CONFIG = """
retries = 0
context_window = 8000
upstream_key = "sk-SECRET-key"
[models.scripted]
price = { input = 1000, output = 2000, cache_read = 100 }
fallbacks = ["spare"]
"""


@pytest.fixture
def collector():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        yield collector
        collector.shutdown()


class TracedServer(ForkedServer):
    def __init__(self, *arguments, imports_afresh=False, **variables):
        super().__init__(*arguments, **variables)
        self._launch = ProcessServer.launch if imports_afresh else ForkedServer.launch

    def launch(self):
        self._launch(self)

    def finish(self):
        """Only the shutdown sends spans, unless the test sets a delay."""
        self.process.terminate()
        assert self.wait() == 0, self.log


@pytest.fixture
def traced(provider, collector, tmp_path):
    """Starts the real command, with the collector as its endpoint and these variables."""
    (tmp_path / "config.toml").write_text(CONFIG)
    flags = "--upstream", provider.url, "--model", "scripted", "--config", str(tmp_path / "config.toml")
    defaults = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    with ExitStack() as stack:
        yield lambda **given: stack.enter_context(TracedServer(tmp_path / "data", *flags, **defaults | given))
