"""Entries, context and search."""

from respool.client import results as r
from respool.client.calls import Call, api, before_first, given, route


class HistoryRoutes:
    @route
    def list_entries(
        self, session_id: str, *, before: str | None = None, limit: int | None = None
    ) -> Call[r.Entries]:
        """The newest entries, oldest first, without tool output. Each further page lies before the last."""
        path, query = api("sessions", session_id, "entries"), given(before=before, limit=limit)
        return Call("GET", path, r.Entries, query, turn_page=before_first)

    @route
    def get_entry(self, entry_id: str) -> Call[r.Entry]:
        """With all of a tool's output."""
        return Call("GET", api("entries", entry_id), r.Entry)

    @route
    def get_blob(self, entry_id: str, handle: str) -> Call[bytes]:
        return Call("GET", api("entries", entry_id, "blobs", handle), bytes)

    @route
    def list_pins(self, session_id: str) -> Call[r.Page[r.Pin]]:
        return Call("GET", api("sessions", session_id, "pins"), r.Page[r.Pin])

    @route
    def pin_entry(self, session_id: str, entry_id: str) -> Call[r.Page[r.Pin]]:
        """Carry an entry's text, word for word, through every later compaction."""
        return Call("POST", api("sessions", session_id, "pins"), r.Page[r.Pin], body={"entry_id": entry_id})

    @route
    def unpin_entry(self, session_id: str, entry_id: str) -> Call[r.Page[r.Pin]]:
        return Call("DELETE", api("sessions", session_id, "pins", entry_id), r.Page[r.Pin])

    @route
    def get_context(self, session_id: str, *, messages: bool = True) -> Call[r.Context]:
        """What the model would see next. Without `messages`, only how much that is."""
        return Call("GET", api("sessions", session_id, "context"), r.Context, {"messages": messages})

    @route
    def compact(
        self, session_id: str, *, focus: str | None = None, rotate: bool = False, dry_run: bool = False
    ) -> Call[r.Compaction]:
        body = given(focus=focus, rotate=rotate, dry_run=dry_run)
        return Call("POST", api("sessions", session_id, "compact"), r.Compaction, body=body)

    @route
    def search(
        self, q: str, *, session: str | None = None, before: str | None = None, limit: int | None = None
    ) -> Call[r.Hits]:
        """Newest first."""
        query = given(q=q, session=session, before=before, limit=limit)
        return Call("GET", api("search"), r.Hits, query, turn_page=lambda page: {"before": page.next_before})
