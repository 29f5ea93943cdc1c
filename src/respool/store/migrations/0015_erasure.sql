-- The entries that an erasure has changed. An import finds such an entry by its place, since its content differs.
CREATE TABLE erased_entries (entry_id BIGINT PRIMARY KEY) {clustered};

-- Set once something in the session was erased. No import then labels it, or brings it back after its deletion.
ALTER TABLE sessions ADD COLUMN has_erasures SMALLINT NOT NULL DEFAULT 0;
UPDATE sessions SET end_user = NULL WHERE erased_at IS NOT NULL AND end_user IS NOT NULL;

-- It was a response, and was deleted. Its messages are erased once nothing goes on from them.
ALTER TABLE runs ADD COLUMN is_deleted SMALLINT NOT NULL DEFAULT 0;
-- Its end user, where that is not its session's.
ALTER TABLE runs ADD COLUMN guest_digest {bytes};
CREATE INDEX runs_by_guest ON runs (guest_digest) WHERE guest_digest IS NOT NULL;

-- The answers that a client has copied from a stored response into a conversation, as the Agents SDK does.
CREATE TABLE copied_answers (
    run_id BIGINT PRIMARY KEY,
    session_id BIGINT NOT NULL,
    entry_id BIGINT NOT NULL
);
CREATE INDEX copied_answers_by_session ON copied_answers (session_id, entry_id);

-- Rises with each erasure, so that words which were read before one are not indexed after it.
ALTER TABLE search_state ADD COLUMN erasures BIGINT NOT NULL DEFAULT 0;

-- The digests of agents' own conversations that hold what was erased here. No import makes a session of one.
CREATE TABLE erased_sources (digest {bytes} PRIMARY KEY) {clustered};
