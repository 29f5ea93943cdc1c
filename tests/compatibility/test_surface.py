"""A difference is a break unless it only adds. `python -m tests.compatibility.surface` renews the snapshots."""

from tests.compatibility.surface import HERE, help_of, openapi


def test_the_routes_are_as_in_the_snapshot(server):
    assert openapi(server).splitlines() == (HERE / "openapi.json").read_text().splitlines()


def test_the_commands_are_as_in_the_snapshot():
    assert help_of().splitlines() == (HERE / "help.txt").read_text().splitlines()
