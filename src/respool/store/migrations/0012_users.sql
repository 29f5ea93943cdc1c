-- The end user that a session is for, as its caller names them.
ALTER TABLE sessions ADD COLUMN end_user TEXT;
CREATE INDEX sessions_by_user ON sessions (end_user, updated_at) WHERE end_user IS NOT NULL;

-- A row of the ledger never changes and a name can be erased, so a row holds only a digest of it.
ALTER TABLE ledger ADD COLUMN user_digest {bytes};
CREATE INDEX ledger_by_user ON ledger (user_digest, created_at) WHERE user_digest IS NOT NULL;

-- The name behind a digest, once for each key that has used it, and for 0, the server's token.
CREATE TABLE end_users (
    digest {bytes} NOT NULL,
    owner_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (digest, owner_id)
);

-- Stands for the workspace of a session that has been erased, so that its cost stays with that folder.
ALTER TABLE sessions ADD COLUMN erased_workspace TEXT;

-- The sums of each session are now kept apart by key and by end user. No user is an empty digest.
-- Those for all sessions, under the id -1, have neither.
DROP TABLE ledger_sums;
CREATE TABLE ledger_sums (
    session_id BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    owner_id BIGINT NOT NULL,
    user_digest {bytes} NOT NULL,
    calls BIGINT NOT NULL,
    calls_with_usage BIGINT NOT NULL,
    calls_with_price BIGINT NOT NULL,
    uncounted BIGINT NOT NULL,
    micro_usd BIGINT NOT NULL,
    pico_usd BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    PRIMARY KEY (session_id, created_at, agent, model, purpose, owner_id, user_digest)
) {clustered};

INSERT INTO ledger_sums
SELECT COALESCE(session_id, 0), created_at - created_at % 900000, agent, model, purpose, owner_id, CAST('' AS {bytes}),
    SUM(COALESCE(calls, 1)),
    SUM(CASE WHEN input_tokens IS NULL THEN 0 ELSE COALESCE(calls, 1) END),
    SUM(CASE WHEN cost_pico_usd IS NULL THEN 0 ELSE COALESCE(calls, 1) END),
    SUM(CASE WHEN calls IS NULL THEN 1 ELSE 0 END),
    SUM(COALESCE(cost_pico_usd / 1000000, 0)), SUM(COALESCE(cost_pico_usd % 1000000, 0)),
    SUM(COALESCE(input_tokens, 0)), SUM(COALESCE(cache_read_tokens, 0)), SUM(COALESCE(cache_write_tokens, 0)),
    SUM(COALESCE(output_tokens, 0)), SUM(COALESCE(reasoning_tokens, 0))
FROM ledger WHERE id <= (SELECT through_id FROM ledger_summed) GROUP BY 1, 2, 3, 4, 5, 6;

INSERT INTO ledger_sums
SELECT -1, created_at, agent, model, purpose, 0, user_digest,
    SUM(calls), SUM(calls_with_usage), SUM(calls_with_price), SUM(uncounted), SUM(micro_usd), SUM(pico_usd),
    SUM(input_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens), SUM(output_tokens), SUM(reasoning_tokens)
FROM ledger_sums GROUP BY created_at, agent, model, purpose, user_digest;

CREATE INDEX ledger_sums_by_owner ON ledger_sums (owner_id, created_at) WHERE owner_id != 0;
