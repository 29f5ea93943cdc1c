-- What is in braces differs between databases, and a statement marked with @ is for only one.
-- Times are epoch milliseconds.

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

-- Entries that something has let go of. Clean-up removes those that nothing else holds.
CREATE TABLE loose_entries (entry_id BIGINT PRIMARY KEY) {clustered};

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
CREATE INDEX continuations_by_edit ON continuations (edit_id);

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
    key TEXT,
    -- The session that a rotation went on in.
    successor_id BIGINT,
    -- A deleted session is invisible at once. Clean-up then erases what only it held.
    deleted_at BIGINT,
    erased_at BIGINT,
    archived_at BIGINT,
    is_pinned SMALLINT NOT NULL DEFAULT 0,
    -- While this is set, queued runs do not start.
    is_held SMALLINT NOT NULL DEFAULT 0,
    agent TEXT NOT NULL DEFAULT 'builtin',
    workspace TEXT,
    approval TEXT NOT NULL DEFAULT 'ask',
    instructions_blob_id BIGINT,
    -- JSON: the limits of its runs, and the rules that "allow always" added.
    limits TEXT,
    granted TEXT,
    -- Where its files are, what they looked like last, and where an external agent's own conversation is.
    span_id BIGINT,
    snapshot_id BIGINT,
    position TEXT
);
CREATE INDEX sessions_by_head ON sessions (head_id);
CREATE INDEX sessions_by_age ON sessions (updated_at);
CREATE INDEX sessions_unerased ON sessions (deleted_at) WHERE deleted_at IS NOT NULL AND erased_at IS NULL;
CREATE INDEX sessions_by_instructions ON sessions (instructions_blob_id) WHERE instructions_blob_id IS NOT NULL;
CREATE INDEX sessions_by_snapshot ON sessions (snapshot_id) WHERE snapshot_id IS NOT NULL;
CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;

-- What happened in a session, in order. An event refers to its run or entry, and `data` is a small JSON object.
CREATE TABLE events (
    session_id BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    type TEXT NOT NULL,
    run_id BIGINT,
    entry_id BIGINT,
    data TEXT,
    PRIMARY KEY (session_id, seq)
) {clustered};

CREATE TABLE pins (
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    entry_id BIGINT NOT NULL,
    PRIMARY KEY (session_id, entry_id)
);
CREATE INDEX pins_by_entry ON pins (entry_id);

CREATE TABLE checkpoints (
    id {id},
    session_id BIGINT NOT NULL REFERENCES sessions (id),
    reason TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    entry_id BIGINT,
    span_id BIGINT,
    snapshot_id BIGINT,
    position TEXT,
    compaction_id BIGINT,
    label TEXT
);
CREATE INDEX checkpoints_by_session ON checkpoints (session_id);
CREATE INDEX checkpoints_by_compaction ON checkpoints (compaction_id) WHERE compaction_id IS NOT NULL;
CREATE INDEX checkpoints_by_snapshot ON checkpoints (snapshot_id) WHERE snapshot_id IS NOT NULL;

-- A stretch of a run in which changes to the workspace count as the run's. Spans form a tree of their own,
-- since files can be rewound apart from the conversation. One that changed nothing is not kept.
CREATE TABLE spans (
    id {id},
    parent_id BIGINT,
    session_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    workspace TEXT NOT NULL,
    before_id BIGINT NOT NULL,
    after_id BIGINT,
    opened_at BIGINT NOT NULL,
    closed_at BIGINT
);
CREATE INDEX spans_by_run ON spans (run_id);
CREATE INDEX spans_by_end ON spans (closed_at);
CREATE INDEX spans_by_before ON spans (before_id);
CREATE INDEX spans_by_after ON spans (after_id);

-- The paths that a session's file tools wrote. Snapshots cover them even if they are ignored.
CREATE TABLE written_paths (
    session_id BIGINT NOT NULL,
    path {bytes} NOT NULL,
    PRIMARY KEY (session_id, path)
) {clustered};

-- Each rewind. `before_id` and `after_id` are snapshots of just the paths that it moves, and `span_id` is where
-- it leaves the files. While `moves` is set it is unfinished, and is undone at the next start.
CREATE TABLE rewinds (
    id {id},
    session_id BIGINT NOT NULL,
    undo_checkpoint_id BIGINT NOT NULL,
    span_id BIGINT,
    before_id BIGINT,
    after_id BIGINT,
    moves {bytes}
);
CREATE INDEX rewinds_by_checkpoint ON rewinds (undo_checkpoint_id);
CREATE INDEX rewinds_by_session ON rewinds (session_id);
CREATE INDEX rewinds_by_before ON rewinds (before_id);
CREATE INDEX rewinds_by_after ON rewinds (after_id);
CREATE INDEX rewinds_unfinished ON rewinds (id) WHERE moves IS NOT NULL;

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
    options {bytes},
    -- The state after it.
    checkpoint_id BIGINT,
    -- It goes ahead of the session's other queued runs.
    is_urgent SMALLINT NOT NULL DEFAULT 0,
    limits TEXT
);
CREATE INDEX runs_by_session ON runs (session_id);
CREATE INDEX runs_by_end ON runs (end_id);
CREATE INDEX runs_by_instructions ON runs (instructions_blob_id) WHERE instructions_blob_id IS NOT NULL;
CREATE INDEX runs_by_tools ON runs (tools_blob_id) WHERE tools_blob_id IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (session_id) WHERE finished_at IS NULL;

-- Input that was acknowledged and has no place in the tree yet. A row goes when its entry is made.
CREATE TABLE inbox (
    id {id},
    run_id BIGINT NOT NULL,
    payload {bytes} NOT NULL
);
CREATE INDEX inbox_by_run ON inbox (run_id);

-- How far each tool call without a result has come. After a crash, this gives its true outcome.
CREATE TABLE open_calls (
    id {id},
    run_id BIGINT NOT NULL,
    call_id TEXT NOT NULL,
    stage TEXT NOT NULL,
    approval {bytes},
    result {bytes},
    UNIQUE (run_id, call_id)
);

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
    created_at BIGINT NOT NULL,
    -- Set if `made` holds words of a session, such as the paths that a rewind moved.
    session_id BIGINT
);
CREATE INDEX idempotency_by_session ON idempotency (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX idempotency_by_age ON idempotency (created_at);
