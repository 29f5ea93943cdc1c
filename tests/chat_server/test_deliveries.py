"""What the server keeps for a bridge: its deliveries, its chats' last messages and its pairings."""

import threading
from concurrent.futures import ThreadPoolExecutor

from respool.sessions.manage import deliveries as use_cases
from respool.sessions.manage import pairings
from respool.store.tables import chats, deliveries, idempotency
from respool.store.tables import pairings as pairing_table
from tests.chat_server.support import refusal, to
from tests.scripted import Reply


def test_a_delivery_waits_with_its_state_until_the_bridge_ends_it(bridge, operator, provider, monkeypatch):
    session = operator.create_session()
    provider.script(Reply("All is well."))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(bridge.list_deliveries, "telegram", wait=True)
        run = operator.create_run(session.id, "report", deliver=to(thread="3"))
        (delivery,) = waiting.result().data
    assert (delivery.run_id, delivery.session_id, delivery.to.thread) == (run.id, session.id, "3")

    assert refusal(bridge.get_run, run.id) == "run_not_found"
    details = bridge.get_delivery(delivery.id, wait=True)
    assert (details.status, details.text) == ("completed", "All is well.")

    bridge.save_delivery(delivery.id, {"posted": ["41"]})
    assert bridge.list_deliveries("telegram").data[0].state == {"posted": ["41"]}
    assert refusal(bridge.save_delivery, delivery.id, "x" * 70_000) == "invalid_value"
    monkeypatch.setattr(use_cases, "WAIT_SECONDS", 0.01)
    assert bridge.list_deliveries("telegram", after=delivery.id, wait=True).data == []

    bridge.end_delivery(delivery.id)
    bridge.end_delivery(delivery.id)
    assert bridge.list_deliveries("telegram").data == []


def test_only_its_own_key_and_the_operator_reach_a_bridges_chats(bridge, client_of):
    bridge.create_run(bridge.create_session().id, "hi", deliver=to("1"), wait=True)
    (delivery,) = bridge.list_deliveries("telegram").data
    other = client_of("bridge-slack")

    assert {
        refusal(other.create_run, other.create_session().id, "hi", deliver=to("1")),
        refusal(other.list_deliveries, "telegram", wait=True),
        refusal(other.list_chats, "telegram"),
        refusal(other.get_chat_message, "telegram", "7", "1"),
        refusal(other.take_chat_message, "telegram", "direct", "7", "2"),
        refusal(other.request_pairing, "telegram", "7"),
        refusal(other.list_pairings, "telegram"),
        refusal(other.renew_bridge_lease, "telegram", "me"),
    } == {"bridge_not_allowed"}
    assert refusal(other.get_delivery, delivery.id) == "delivery_not_found"
    assert refusal(other.save_delivery, delivery.id, 1) == "delivery_not_found"
    assert refusal(bridge.list_pairings) == "operator_only"
    other.end_delivery(delivery.id)
    assert bridge.list_deliveries("telegram").data == [delivery]


def test_a_message_makes_one_run_whatever_has_changed_when_it_comes_again(bridge, server, monkeypatch):
    def send(session, text="hi"):
        return bridge.create_run(session.id, text, deliver=to("10"), idempotency_key="m10", wait=True)

    old = bridge.create_session(key="chat")
    with ThreadPoolExecutor(4) as pool:
        (run_id,) = {run.id for run in pool.map(send, [old] * 4)}
    bridge.end_delivery(bridge.list_deliveries("telegram").data[0].id)

    fresh = bridge.reset_session(old.id)
    bridge.update_session(fresh.id, budget={"max_tokens": 0})
    assert send(fresh, "Ann: hi").id == run_id
    monkeypatch.setattr(idempotency, "LIFETIME_MS", -1)
    assert send(old).id == run_id
    assert bridge.get_chat_message("telegram", "7", "10").run_id == run_id
    assert server.stored()["runs"] == 1
    assert bridge.list_deliveries("telegram").data == []

    bridge.delete_session(old.id)
    assert refusal(send, fresh) == "message_taken"


def test_a_chats_last_message_never_moves_back_and_a_late_one_is_still_taken(bridge):
    session = bridge.create_session()
    assert not bridge.take_chat_message("telegram", "direct", "7", "10").taken
    assert bridge.take_chat_message("telegram", "direct", "7", "10").taken
    assert refusal(bridge.create_run, session.id, "/new", deliver=to("10")) == "message_taken"

    assert bridge.create_run(session.id, "late", deliver=to("9"), wait=True).status == "completed"
    bridge.create_run(session.id, "elsewhere", deliver=to("10", chat="8", thread="2"), wait=True)
    known = {(each.chat, each.thread, each.last_message_id) for each in bridge.list_chats("telegram").data}
    assert known == {("7", None, "10"), ("8", "2", "10")}


def test_a_resumed_run_takes_over_the_delivery_and_the_end_user(bridge, provider):
    session = bridge.create_session()
    provider.script(Reply("never", gate=(gate := threading.Event())), Reply("done"))
    run = bridge.create_run(session.id, "work", deliver=to("1"), user="telegram:7")
    provider.wait_for_requests(1)
    bridge.stop_run(run.id)
    gate.set()
    (delivery,) = bridge.list_deliveries("telegram").data
    assert bridge.get_delivery(delivery.id).error.code == "stopped"

    resumed = bridge.resume_run(run.id)
    details = bridge.get_delivery(delivery.id, wait=True)
    assert (details.run_id, details.text) == (resumed.id, "done")
    assert bridge.get_usage(user="telegram:7").total == bridge.get_usage().total


def test_a_run_is_refused_whole_while_too_many_deliveries_wait(bridge, server, monkeypatch):
    monkeypatch.setattr(deliveries, "MAX_WAITING", 1)
    session = bridge.create_session()
    bridge.create_run(session.id, "one", deliver=to("1"), wait=True)
    assert refusal(bridge.create_run, session.id, "two", deliver=to("2")) == "too_many_deliveries"
    assert refusal(bridge.create_run, session.id, "two", deliver=to("2"), mode="steer") == "invalid_value"
    assert not bridge.get_chat_message("telegram", "7", "2").taken
    assert server.stored()["runs"] == 1


def test_a_stranger_is_let_in_by_a_code_that_works_once(bridge, operator, monkeypatch):
    first = bridge.request_pairing("telegram", "7", "Ann\nExample")
    again = bridge.request_pairing("telegram", "7", "Ann")
    assert (first.status, first.is_new, first.name) == ("pending", True, "Ann Example")
    assert (again.code, again.is_new) == (first.code, False)
    assert refusal(bridge.confirm_pairing, first.code) == "operator_only"

    monkeypatch.setattr(pairings, "MAX_PENDING", 1)
    assert refusal(bridge.request_pairing, "telegram", "8") == "too_many_pairings"
    typed = {"code": f" {first.code[:4]}-{first.code[4:].lower()}"}
    for _ in range(2):
        assert (
            operator.request("POST", "/api/pairings/confirm", json=typed, idempotency_key="k")["sender"]
            == "7"
        )
    assert refusal(operator.confirm_pairing, first.code) == "pairing_not_found"

    late = bridge.request_pairing("telegram", "8")
    monkeypatch.setattr(pairing_table, "CODE_LIFETIME_MS", -1000)
    assert refusal(operator.confirm_pairing, late.code) == "pairing_not_found"
    assert [(each.sender, each.status) for each in operator.list_pairings().data] == [("7", "paired")]
    assert refusal(bridge.unpair, "telegram", "7") == "operator_only"
    operator.unpair("telegram", "7")
    assert bridge.request_pairing("telegram", "7").status == "pending"


def rows_naming(server, text):
    tables = ("deliveries", "chats", "pairings", "runs", "sessions", "end_users", "budgets", "inbox")
    return {table for table in tables if text in str(server.rows(f"SELECT * FROM {table}"))}


def test_erasing_a_sender_reaches_their_pairing_their_chat_and_their_turns_in_a_group(
    bridge, operator, server, provider
):
    sender, user = "70707x", "telegram:70707x"
    operator.confirm_pairing(bridge.request_pairing("telegram", sender, "Ann").code)
    direct = bridge.create_session(key=f"direct:{sender}", user=user, budget={"max_tokens": 10**6})
    bridge.create_run(direct.id, "hi", deliver=to("1", chat=sender), user=user, wait=True)
    operator.create_run(operator.create_session().id, "news", deliver=to(chat=sender), wait=True)
    group = bridge.create_session()
    bridge.create_run(group.id, "my address", deliver=to("1", "-1", "group"), user=user, wait=True)
    provider.script(Reply("never", gate=(gate := threading.Event())))
    others = bridge.create_run(group.id, "work", deliver=to("2", "-1", "group"), user="telegram:8")
    provider.wait_for_requests(4)
    queued = bridge.create_run(group.id, "my phone", deliver=to("3", "-1", "group"), user=user)
    bridge.stop_run(others.id)
    gate.set()

    operator.request("DELETE", f"/api/users/{user}")
    assert rows_naming(server, sender) == set()
    assert server.stored()["runs"] == 4
    assert (bridge.get_run(queued.id).status, server.rows("SELECT * FROM inbox")) == ("stopped", [])
    assert "my address" not in str(server.entries(group.id))
    assert [each.run_id for each in bridge.list_deliveries("telegram").data] == [others.id]


def test_erasing_a_sender_reaches_a_direct_chat_that_has_an_id_of_its_own(operator, server):
    place = {"bridge": "slack", "chat": "D70707x"}
    direct = operator.create_session(user="slack:U7")
    operator.create_run(direct.id, "hi", deliver=to("1", **place), wait=True)
    operator.create_run(operator.create_session().id, "news", deliver=to(**place), wait=True)
    operator.request("DELETE", "/api/users/slack:U7")
    assert rows_naming(server, "D70707x") == set()


def test_an_erased_string_goes_from_a_notice_that_waits(bridge, server, monkeypatch):
    add = deliveries.add
    monkeypatch.setattr(deliveries, "add", lambda tx, to, run: add(tx, to, text="The password is hunter22."))
    session = bridge.create_session()
    bridge.create_run(session.id, "Remember hunter22.", deliver=to(), wait=True)
    bridge.erase_entry(server.entries(session.id)[0]["id"], text="hunter22")
    (notice,) = bridge.list_deliveries("telegram").data
    assert (notice.run_id, notice.text) == (None, "The password is [erased].")
    assert bridge.get_delivery(notice.id, wait=True).status == "completed"


def test_a_sender_who_only_asked_to_be_paired_can_be_erased(bridge, operator, client_of):
    bridge.request_pairing("telegram", "7", "Ann")
    assert refusal(client_of("app").request, "DELETE", "/api/users/telegram:7") == "user_not_found"
    operator.request("DELETE", "/api/users/telegram:7")
    assert operator.list_pairings().data == []


def test_a_deleted_session_takes_its_deliveries_and_its_chat_along(bridge, operator):
    session = bridge.create_session()
    bridge.create_run(session.id, "hi", deliver=to("1"), wait=True)
    bridge.delete_session(session.id)
    assert bridge.list_deliveries("telegram").data == []
    operator.request("POST", "/api/gc")
    assert bridge.list_chats("telegram").data == []


def test_clean_up_drops_what_has_expired(bridge, operator, server, monkeypatch):
    bridge.create_run(bridge.create_session().id, "hi", deliver=to("1"), wait=True)
    bridge.request_pairing("telegram", "8")
    bridge.delete_session(bridge.create_session(budget={"max_tokens": 1}).id)

    def left():
        operator.request("POST", "/api/gc")
        tables = ("deliveries", "chat_messages", "pairings", "budgets")
        return [len(server.rows(f"SELECT * FROM {table}")) for table in tables]

    assert left() == [1, 1, 1, 0]
    monkeypatch.setattr(deliveries, "LIFETIME_MS", -1000)
    monkeypatch.setattr(chats, "REMEMBERED_MS", -1000)
    monkeypatch.setattr(pairing_table, "CODE_LIFETIME_MS", -1000)
    assert left() == [0, 0, 0, 0]
