import pytest

from tests.support.compacting import WINDOW, answer_with


@pytest.fixture
def provider(provider):
    provider.window = WINDOW
    answer_with(provider)
    return provider


@pytest.fixture
def server(serve):
    return serve(context_window=WINDOW)
