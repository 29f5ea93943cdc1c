"""What the Responses API deletes is gone, unless something else needs it."""

import asyncio

import openai
import pytest

from tests.erasing.support import answers_about, found, new_secret, places_holding
from tests.responses.test_conversations import Conversation
from tests.retention.support import titles
from tests.scripted import Reply
from tests.support.helpers import contents, user
from tests.support.native import Session
from tests.support.server import TOKEN


def is_gone(server, secret):
    is_hidden = not found(server, secret) and secret not in answers_about(server)
    server.do("/api/gc")  # or else the sweep comes within seconds
    return is_hidden and not places_holding(server, secret)


def test_a_deleted_response_goes_once_nothing_goes_on_from_it(server, provider):
    secrets = [new_secret() for _ in range(3)]
    first = server.ask(secrets[0])
    second = server.ask(secrets[1], first)
    third = server.ask(secrets[2], second)
    server.sdk.responses.delete(second["id"])
    assert found(server, secrets[1])
    server.sdk.responses.delete(third["id"])
    assert is_gone(server, secrets[1]) and is_gone(server, secrets[2])
    again = server.ask("again", first)
    assert (again.session, contents(provider.requests[-1])) == (first.session, [secrets[0], "ok", "again"])
    branch = server.ask("branch", first)
    for each in (first, again, branch):
        assert found(server, secrets[0])
        server.sdk.responses.delete(each["id"])
    assert (is_gone(server, secrets[0]), titles(server)) == (True, [])


def test_a_fork_or_a_conversation_keeps_a_deleted_responses_text(server):
    forked, talk = server.ask("forked"), Conversation(server)
    fork = Session(server, server.do(f"/api/sessions/{forked.session}/fork"))
    for each in (forked, talk.ask("said")):
        server.sdk.responses.delete(each["id"])
    assert (fork.entries()[0]["text"], talk.items()[0].content[0].text) == ("forked", "said")


def test_a_deleted_item_goes_with_its_title_and_its_summary(server, provider):
    secret = new_secret()
    talk = Conversation(server, user(secret))
    session = Session(server, {"id": [talk.ask("word " * 500) for _ in range(4)][-1].session})
    provider.script(Reply(f"They said {secret}."))
    session.do("/compact", rotate=True)
    talk.delete(talk.items()[0])
    assert is_gone(server, secret)
    assert talk.ask("more")["status"] == "completed"
    server.sdk.conversations.delete(talk.id)
    assert titles(server) == []


def test_an_item_that_a_fork_holds_goes_only_from_its_conversation(server):
    talk = Conversation(server, user("shared"))
    path = f"/api/sessions/{talk.id}"
    fork = Session(server, server.do(f"{path}/fork"))
    talk.delete(talk.items()[0])
    assert "shared" not in server.http.get(f"{path}/export").text
    assert fork.entries()[0]["text"] == "shared"


def test_a_conversation_takes_only_the_responses_that_were_copied_into_it(server):
    older, secret, talk = server.ask("same"), new_secret(), Conversation(server)
    answer, history = {"role": "assistant", "content": "ok"}, []
    for prompt in ("same", secret):
        server.ask([*history, user(prompt)])
        talk.add(user(prompt), answer)
        history += [user(prompt), answer]
    for item in talk.items("desc")[:2]:
        talk.delete(item)
    assert is_gone(server, secret)
    server.sdk.conversations.delete(talk.id)
    assert [each["id"] for each in server.get("/api/sessions")["data"]] == [older.session]


@pytest.mark.real_clients
def test_the_agents_sdk_leaves_nothing_when_it_clears_its_sessions(server):
    import agents

    async def converse():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=TOKEN) as client:
            agent = agents.Agent("Guide", model=agents.OpenAIResponsesModel("m", client))
            for _ in range(30):
                kept = agents.OpenAIConversationsSession(openai_client=client)
                for prompt in (secret, "And?"):
                    await agents.Runner.run(agent, prompt, session=kept, run_config=untraced)
                await kept.clear_session()

    secret, untraced = new_secret(), agents.RunConfig(tracing_disabled=True)
    asyncio.run(converse())
    assert (titles(server), is_gone(server, secret), server.usage()["calls"]) == ([], True, 60)
