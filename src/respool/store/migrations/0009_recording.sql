-- What was billed for an imported call, so that one that was still being written can be billed its growth.
-- The counts are NULL for a call that was imported before format 9. The cost is a decimal, or NULL if unknown.
ALTER TABLE imported_calls ADD COLUMN input_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cache_read_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cache_write_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN output_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN reasoning_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cost_usd TEXT;

-- Such an older call of Claude Code is found again by its time.
CREATE INDEX ledger_of_claude ON ledger (created_at) WHERE agent = 'claude';

-- An agent's own conversation that is recorded, and the session that it is recorded in.
CREATE TABLE recordings (
    agent TEXT NOT NULL,
    native_id TEXT NOT NULL,
    session_id BIGINT NOT NULL,
    -- What came before this moment belonged to a session that was deleted.
    since BIGINT NOT NULL,
    -- The last rewind of the session that the agent has been told of, or need not be.
    told_rewind_id BIGINT NOT NULL,
    -- The digest by which an import knows its transcript.
    source {bytes},
    -- Its latest turn, and the agent's process in that.
    run_id BIGINT,
    pid BIGINT,
    PRIMARY KEY (agent, native_id)
);
CREATE INDEX recordings_by_source ON recordings (source);
CREATE INDEX recordings_by_session ON recordings (session_id);

-- The agent works in its own terminal, and Respool only watches.
ALTER TABLE runs ADD COLUMN is_recorded SMALLINT NOT NULL DEFAULT 0;
-- Why the session's folder gets no snapshots.
ALTER TABLE sessions ADD COLUMN no_snapshots TEXT;

-- What "always" has allowed for a project, in all of one owner's sessions there. A rule is JSON.
CREATE TABLE project_grants (
    id {id},
    owner_id BIGINT NOT NULL,
    project TEXT NOT NULL,
    rule TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX project_grants_by_owner ON project_grants (owner_id);
