from contextlib import ExitStack

import pytest

from tests.support.forking import ForkedServer


@pytest.fixture
def node(provider, tmp_path):
    """A node in a process of its own, with a data folder of its own. It is not started yet."""

    def make(name, store, **variables):
        flags = ("--upstream", provider.url, "--model", "scripted", "--workspace-root", str(tmp_path))
        return ForkedServer(tmp_path / name, *flags, database=store, **variables)

    return make


@pytest.fixture
def nodes(node, cluster):
    """Two nodes that start together, on a store that has no tables yet."""
    store = cluster.new_store()
    pair = [node("a", store), node("b", store)]
    with ExitStack() as stack:
        for each in pair:
            each.launch()
            stack.callback(each.stop)
        for each in pair:
            each.await_ready()
        yield pair
