"""What is always allowed for a project."""

from tests.support.native import Session, error_of, shell


def test_always_lasts_for_one_owners_project_until_it_is_revoked(server, provider, folder, cli, with_key):
    def start(caller=server, workspace=folder):
        provider.script(shell("mkdir -p a"))
        return Session.create(caller, workspace).say("go")

    assert start().answer(always=True)["status"] == "completed"
    assert start().answer(always=True, scope="project")["status"] == "completed"
    server.restart()
    assert start()["status"] == "completed"
    holder = with_key(server, "ada", workspaces=[str(folder)], tools=["*"])
    assert (start(holder)["status"], start(workspace=folder / "a")["status"]) == ("waiting", "waiting")

    [grant] = server.get("/api/grants")["data"]
    assert (grant["project"], grant["description"]) == (str(folder), "mkdir with any arguments")
    assert holder.get("/api/grants")["data"] == []
    assert error_of(holder.http.delete(f"/api/grants/{grant['id']}")) == (404, "grant_not_found")
    assert cli("allowed", "--revoke", grant["id"], "--json").json["data"] == []
    assert start()["status"] == "waiting"
