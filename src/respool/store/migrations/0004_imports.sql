-- What import remembers. Names from outside are kept only as digests, so no text outlives its session here.

-- When Respool itself drove an agent's session, and so has billed its model calls already.
CREATE TABLE driven_times (
    native_digest {bytes} NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (native_digest, since)
) {clustered};

-- The program whose transcript a session was imported from.
ALTER TABLE sessions ADD COLUMN imported_from TEXT;

-- The sessions that a source's session became: more than one, if the first was deleted.
-- While a session's head is still `head_id`, it follows its source's.
CREATE TABLE imported_sessions (
    digest {bytes} NOT NULL,
    session_id BIGINT NOT NULL,
    head_id BIGINT,
    PRIMARY KEY (digest, session_id)
) {clustered};

-- The imported calls. `owner` is empty for one that was read from a fork, and may be a copy.
CREATE TABLE imported_calls (
    digest {bytes} NOT NULL,
    owner {bytes} NOT NULL,
    PRIMARY KEY (digest, owner)
) {clustered};

-- An imported entry is found again by its parent and its time.
CREATE INDEX roots_by_age ON entries (created_at) WHERE parent_id IS NULL;
