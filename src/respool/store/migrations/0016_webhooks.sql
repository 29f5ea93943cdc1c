-- The events that each webhook wants, as the last server's config had them. Its URL and its secret are never stored.
-- A command has a config of its own, and learns from this what to leave for that server to send.
CREATE TABLE webhooks (
    name TEXT NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (name, event)
);

-- The events that wait to be sent, once for each webhook. A row goes when it is delivered or given up.
CREATE TABLE outbox (
    id {id},
    webhook TEXT NOT NULL,
    event_id TEXT NOT NULL,
    body TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- When it may be sent next. While a node sends it, that is when the node's claim runs out.
    due_at BIGINT NOT NULL,
    claimed_by TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    last_error TEXT,
    UNIQUE (webhook, event_id)
);
CREATE INDEX outbox_by_due ON outbox (webhook, due_at);
CREATE INDEX outbox_by_age ON outbox (webhook, created_at);
