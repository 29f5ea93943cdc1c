import os

import pytest

from respool.config import Settings
from respool.processes.environment import child_environment

PLAIN = {
    "PATH",
    "PWD",
    "SSH_AUTH_SOCK",
    "GIT_AUTHOR_NAME",
    "TOKENIZERS_PARALLELISM",
    "KEYMAP",
    "OPENAI_BASE_URL",
}
PROVIDERS = {"OPENAI_API_KEY", "WORK_LLM", "CLAUDE_CODE_OAUTH_TOKEN", "MISTRAL_API_KEY"}
OTHERS = {
    "RESPOOL_TOKEN",
    "RESPOOL_DATA",
    "FOR_HUB",
    "GH_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "PGPASSWORD",
    "db_pass",
}


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    database = {"DATABASE_URL": "postgres://me:dummy@localhost/db"}
    monkeypatch.setattr(os, "environ", dict.fromkeys(PLAIN | PROVIDERS | OTHERS, "x") | database)


def names(keep_provider_keys=False, **tools):
    settings = Settings(
        providers={"work": {"url": "http://127.0.0.1/v1", "key_env": "WORK_LLM"}},
        mcp={"hub": {"url": "http://127.0.0.1/mcp", "token_env": "FOR_HUB"}},
        tools=tools,
    )
    return set(child_environment(settings, keep_provider_keys=keep_provider_keys)) - {"PYTEST_CURRENT_TEST"}


def test_a_child_gets_no_secrets():
    assert names() == PLAIN


def test_an_agent_program_keeps_the_keys_of_providers():
    assert names(keep_provider_keys=True) == PLAIN | PROVIDERS


def test_listed_variables_pass_but_the_servers_own_keys_only_by_their_full_name():
    assert names(pass_env=["GH_*", "WORK_LLM", "RESPOOL_TOKEN"]) == PLAIN | {"GH_TOKEN", "WORK_LLM"}
    assert not names(pass_env=["*"]) & {"OPENAI_API_KEY", "WORK_LLM", "FOR_HUB", "RESPOOL_TOKEN"}
