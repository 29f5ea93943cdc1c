import pytest


@pytest.fixture
def bring(server, cli):
    """Imports paths through the running server, and returns the report."""
    return lambda *paths, **options: cli("import", *paths, "--json", **options).json
