"""The chats that have spoken, and which of their messages have been taken.

A message is known by its chat and its id alone: its session, its text or the config may differ when it comes again.
"""

import hashlib
from dataclasses import dataclass

from respool.history.chats import Address, is_earlier
from respool.history.ids import now
from respool.history.runs import Run
from respool.store.db.transaction import Transaction

# Platforms deliver a message again for a day at most, and a bridge catches up only on those behind a chat's last.
REMEMBERED_MS = 30 * 24 * 60 * 60 * 1000


@dataclass(frozen=True, slots=True)
class Taken:
    """A message that has been dealt with. A command made no run."""

    run_uid: str | None


def taken(tx: Transaction, bridge: str, chat: str, message: str) -> Taken | None:
    sql = "SELECT run_uid FROM chat_messages WHERE digest = ?"
    return tx.find(Taken, sql, _digest(bridge, chat, message))


def take(tx: Transaction, at: Address, message: str, run: Run | None = None) -> None:
    """Note a new message. The chat's last one never moves back, though messages may come out of order."""
    expire(tx)
    digest = _digest(at.bridge, at.chat, message)
    tx.run("INSERT INTO chat_messages VALUES (?, ?, ?, ?)", digest, at.bridge, run and run.uid, now())
    place = at.bridge, at.chat, at.thread or ""
    last = tx.value("SELECT last_message FROM chats WHERE bridge = ? AND chat = ? AND thread = ?", *place)
    sql = """
    INSERT INTO chats VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (bridge, chat, thread) DO UPDATE
    SET last_message = excluded.last_message, updated_at = excluded.updated_at,
        session_id = COALESCE(excluded.session_id, chats.session_id)"""
    newest = last if last and is_earlier(message, last) else message
    tx.run(sql, *place, at.kind, newest, run and run.session_id, now())


def newest(tx: Transaction, bridge: str, limit: int) -> list[tuple[Address, int]]:
    """The chats that spoke last, and when. Each one's `reply_to` is its last message."""
    sql = """
    SELECT kind, chat, thread, last_message, updated_at FROM chats WHERE bridge = ?
    ORDER BY updated_at DESC, chat, thread LIMIT ?"""
    return [
        (Address(bridge, kind, chat, thread or None, last), updated_at)
        for kind, chat, thread, last, updated_at in tx.rows(sql, bridge, limit)
    ]


def direct_of_session(tx: Transaction, bridge: str, session_id: int) -> list[str]:
    sql = "SELECT chat FROM chats WHERE session_id = ? AND bridge = ? AND kind = 'direct'"
    return tx.column(sql, session_id, bridge)


def remove_direct(tx: Transaction, bridge: str, chat: str) -> None:
    tx.run("DELETE FROM chats WHERE bridge = ? AND kind = 'direct' AND chat = ?", bridge, chat)


def forget_messages(tx: Transaction, bridge: str) -> None:
    for table in ("chats", "chat_messages"):
        tx.run(f"DELETE FROM {table} WHERE bridge = ?", bridge)


def expire(tx: Transaction) -> None:
    tx.run("DELETE FROM chat_messages WHERE created_at < ?", now() - REMEMBERED_MS)


def _digest(bridge: str, chat: str, message: str) -> bytes:
    return hashlib.sha256(f"{bridge}\0{chat}\0{message}".encode()).digest()[:16]
