from tests.scripted import Reply


def test_budgets_are_created_listed_changed_and_deleted(serve, cli, provider, folder, monkeypatch):
    server = serve(models={"scripted": {"price": {"input": "1000", "output": "0"}}})
    provider.respond = lambda request: Reply("ok", input_tokens=600, output_tokens=1)
    server.ask("hi", user="123")
    assert "the whole server: $0.6 of $0.7" in cli("budgets", "create", "all", "--max-usd", "$0.70").out
    monthly = ("--period", "month", "--tz", "Asia/Tokyo")
    cli("budgets", "create", "one", "--user", "123", "--max-tokens", "600", *monthly)
    monkeypatch.chdir(folder)
    here = cli("budgets", "create", "here", "--workspace", ".", "--max-usd", "5", "--json").json
    assert here["workspace"] == str(folder)
    _, whole, one, _ = (" ".join(line.split()) for line in cli("budgets").out.splitlines())
    assert whole == "all the whole server total $0.6 of $0.7 warning"
    assert one.startswith("one end user 123 month, Asia/Tokyo 601 of 600 tokens reached 2")

    changes = ("--max-usd", "none", "--max-tokens", "700", "--warn-at", "90%")
    changed = cli("budgets", "change", "all", *changes, "--json").json
    assert [changed[name] for name in ("max_usd", "max_tokens", "warn_at", "state")] == [None, 700, 0.9, "ok"]
    for arguments, status, words in [
        (("create", "empty"), 1, "needs --max-usd, --max-tokens or both"),
        (("create", "lost", "--max-usd", "1", "--key", "nobody"), 1, "no key with this name"),
        (("change", "all", "--warn-at", "90"), 2, "such as 0.9 or 90%"),
        (("delete", "all"), 1, "--yes"),
    ]:
        assert words in cli("budgets", *arguments, status=status).err
    cli("budgets", "delete", "all", "--yes")
    assert [each["name"] for each in cli("budgets", "--json").json["data"]] == ["one", "here"]
