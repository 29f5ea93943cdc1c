import pytest


@pytest.fixture(params=["chat", "anthropic", "responses"])
def wire(request):
    return request.param


@pytest.fixture
def server(serve, wire):
    """A server on each wire in turn, unless a module has its own `wire`."""
    return serve(wire=wire)
