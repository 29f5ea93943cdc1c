-- What another server needs to go on with a background response. The row goes when the response ends.
CREATE TABLE resumable (
    run_id BIGINT PRIMARY KEY,
    -- The key that made it, or 0 for the server's token.
    caller_id BIGINT NOT NULL,
    -- Its input, and what its run's settings do not say.
    request {bytes} NOT NULL,
    -- The last model call that it began, and how many rows it had in the ledger by then.
    model TEXT,
    purpose TEXT,
    charges BIGINT NOT NULL DEFAULT 0,
    -- The last tool call that it began, and how many it has begun.
    call_id TEXT,
    tool_calls BIGINT NOT NULL DEFAULT 0,
    -- How often it was picked up, and how often from a server that had not handed it over.
    resumes BIGINT NOT NULL DEFAULT 0,
    crashes BIGINT NOT NULL DEFAULT 0,
    is_handed_over SMALLINT NOT NULL DEFAULT 0
);
