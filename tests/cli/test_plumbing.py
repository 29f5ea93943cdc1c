"""How a command finds its server."""

from tests.support.server import TOKEN


def test_a_command_gives_the_same_answer_with_and_without_a_server(cli, server, session):
    session.say("Where is the teapot?")
    expected = server.get("/api/search", q="teapot")
    assert expected["data"]
    assert cli("search", "teapot", "--json").json == expected
    assert (
        cli("search", "teapot", "--json", "--url", server.url, env={"RESPOOL_TOKEN": TOKEN}).json == expected
    )
    server.stop()
    assert cli("search", "teapot", "--json").json == expected
