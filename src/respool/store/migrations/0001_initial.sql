-- {id} and {bytes} are the two types that differ between databases. Times are epoch milliseconds.

CREATE TABLE blobs (
    id {id},
    hash {bytes} NOT NULL UNIQUE,
    size BIGINT NOT NULL,
    data {bytes} NOT NULL
);

-- The tree. Rows never change.
CREATE TABLE entries (
    id {id},
    parent_id BIGINT REFERENCES entries (id),
    -- A line is a stretch of the tree in which each entry is its parent's first child. This is the id of the
    -- line's first entry, or NULL on that entry itself. It answers "is this an ancestor?" without a walk.
    line_id BIGINT,
    run_id BIGINT,
    kind TEXT NOT NULL,
    -- On a compaction, the last entry that it stands in for. Loading a context stops there.
    through_id BIGINT,
    created_at BIGINT NOT NULL,
    payload {bytes} NOT NULL
);
CREATE INDEX entries_by_parent ON entries (parent_id);

CREATE TABLE entry_blobs (
    entry_id BIGINT NOT NULL REFERENCES entries (id),
    blob_id BIGINT NOT NULL REFERENCES blobs (id),
    PRIMARY KEY (entry_id, blob_id)
);
CREATE INDEX entry_blobs_by_blob ON entry_blobs (blob_id);

-- The compaction or mask that is in force directly after an entry. Whoever continues there starts from it.
CREATE TABLE continuations (
    entry_id BIGINT PRIMARY KEY REFERENCES entries (id),
    edit_id BIGINT NOT NULL
);

CREATE TABLE sessions (
    id {id},
    uid TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    head_id BIGINT REFERENCES entries (id),
    -- Only this run may move the head.
    active_run_id BIGINT,
    parent_id BIGINT,
    title TEXT,
    model TEXT,
    key TEXT UNIQUE,
    -- The session that a rotation went on in.
    successor_id BIGINT,
    -- A deleted session is invisible at once. Clean-up then erases what only it held.
    deleted_at BIGINT
);
CREATE INDEX sessions_by_head ON sessions (head_id);

CREATE TABLE pins (
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    entry_id BIGINT NOT NULL,
    PRIMARY KEY (session_id, entry_id)
);

CREATE TABLE checkpoints (
    id {id},
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    reason TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    entry_id BIGINT,
    compaction_id BIGINT
);
CREATE INDEX checkpoints_by_session ON checkpoints (session_id);

CREATE TABLE runs (
    id {id},
    uid TEXT NOT NULL UNIQUE,
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    status TEXT NOT NULL,
    model TEXT NOT NULL,
    is_response SMALLINT NOT NULL,
    created_at BIGINT NOT NULL,
    start_id BIGINT,
    end_id BIGINT,
    finished_at BIGINT,
    code TEXT,
    message TEXT,
    warnings {bytes},
    instructions_blob_id BIGINT,
    tools_blob_id BIGINT,
    options {bytes}
);
CREATE INDEX runs_by_session ON runs (session_id);
CREATE INDEX runs_unfinished ON runs (session_id) WHERE finished_at IS NULL;

-- One row for each real model call. Rows are never changed or removed, so they refer to nothing by
-- constraint. NULL tokens and costs are unknown.
CREATE TABLE ledger (
    id {id},
    created_at BIGINT NOT NULL,
    session_id BIGINT,
    run_id BIGINT,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    input_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    output_tokens BIGINT,
    reasoning_tokens BIGINT,
    cost_pico_usd BIGINT
);
CREATE INDEX ledger_by_session ON ledger (session_id, run_id);

-- What each Idempotency-Key made. The reply is rebuilt from that.
CREATE TABLE idempotency (
    key_hash {bytes} PRIMARY KEY,
    request_hash {bytes} NOT NULL,
    made TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX idempotency_by_age ON idempotency (created_at);
