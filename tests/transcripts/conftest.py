import pytest


@pytest.fixture
def bring(server, cli, monkeypatch):
    """Imports paths through the running server, and returns the report. It reads unchanged files again too."""
    monkeypatch.setattr("respool.transcripts.importer.bookmark_in", lambda text: None)
    return lambda *paths, **options: cli("import", *paths, "--json", **options).json
