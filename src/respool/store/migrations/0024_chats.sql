-- What a bridge has yet to show in a chat: a run's answer, or a notice. A row goes when the bridge is done with it.
CREATE TABLE deliveries (
    id {id},
    bridge TEXT NOT NULL,
    kind TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT,
    reply_to TEXT,
    run_id BIGINT,
    session_id BIGINT,
    notice TEXT,
    -- The bridge's own record of how far it has come.
    state TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX deliveries_by_bridge ON deliveries (bridge, id);
CREATE INDEX deliveries_by_run ON deliveries (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX deliveries_by_session ON deliveries (session_id) WHERE session_id IS NOT NULL;

-- The chats that have spoken, each with the last message that was taken. No thread is an empty one.
CREATE TABLE chats (
    bridge TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    kind TEXT NOT NULL,
    last_message TEXT NOT NULL,
    session_id BIGINT,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (bridge, chat, thread)
);
CREATE INDEX chats_by_session ON chats (session_id) WHERE session_id IS NOT NULL;

-- A hash of each message's chat and id, with the run that it made. It outlasts that run, so that it makes no other.
CREATE TABLE chat_messages (
    digest {bytes} PRIMARY KEY,
    bridge TEXT NOT NULL,
    run_uid TEXT,
    created_at BIGINT NOT NULL
) {clustered};
CREATE INDEX chat_messages_by_age ON chat_messages (created_at);

-- A sender who waits with a code, or whom the operator has let in.
CREATE TABLE pairings (
    bridge TEXT NOT NULL,
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    code TEXT UNIQUE,
    created_at BIGINT NOT NULL,
    paired_at BIGINT,
    PRIMARY KEY (bridge, sender)
);

-- Who runs each bridge, until when, and by way of which node's lease. `bot` says whose message ids are known.
CREATE TABLE bridges (
    name TEXT PRIMARY KEY,
    holder TEXT,
    held_until BIGINT,
    lease_id BIGINT,
    bot TEXT,
    problem TEXT,
    -- What its config last asked for its key. Where the key differs from that, the operator has changed it.
    key_id BIGINT,
    granted TEXT
);

-- Whom a native run is billed to, if that is not its session's end user.
ALTER TABLE runs ADD COLUMN end_user TEXT;

-- A budget of sessions covers those that name it. It is found by that name, so there may be one for every chat.
ALTER TABLE budgets ADD COLUMN is_of_sessions SMALLINT NOT NULL DEFAULT 0;
DROP INDEX budgets_by_payer;
CREATE INDEX budgets_by_payer ON budgets (user_digest, key_id) WHERE is_of_sessions = 0;
ALTER TABLE sessions ADD COLUMN budget TEXT;
CREATE INDEX sessions_by_budget ON sessions (budget) WHERE budget IS NOT NULL;
ALTER TABLE budget_holds ADD COLUMN budget TEXT;
