-- A key's secret is stored only as its hash. A revoked key keeps its row, for what it owns.
CREATE TABLE api_keys (
    id {id},
    name TEXT NOT NULL UNIQUE,
    hash {bytes} NOT NULL UNIQUE,
    -- JSON: what it may use, and its limits.
    grants TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT,
    -- The sum of its rows in the ledger, in the two halves that the ledger's own sums have.
    spent_micro_usd BIGINT NOT NULL DEFAULT 0,
    spent_pico_usd BIGINT NOT NULL DEFAULT 0
);

-- An owner is a key, or 0 for the server's token.
ALTER TABLE sessions ADD COLUMN owner_id BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX sessions_by_key ON sessions (key, owner_id) WHERE key IS NOT NULL;
CREATE INDEX sessions_by_owner ON sessions (owner_id, updated_at) WHERE owner_id != 0;
ALTER TABLE ledger ADD COLUMN owner_id BIGINT NOT NULL DEFAULT 0;
CREATE INDEX ledger_by_owner ON ledger (owner_id, created_at) WHERE owner_id != 0;

-- One row for each running node of a shared database. The id is a fencing number: every write checks that its
-- node's row is still here, and no id is used twice.
CREATE TABLE leases (
    id {id},
    node TEXT NOT NULL,
    token_hash {bytes},
    -- By the database's clock.
    renewed_at BIGINT NOT NULL,
    is_cleaning SMALLINT NOT NULL DEFAULT 0
);

-- The node that has a session's workspace.
ALTER TABLE sessions ADD COLUMN node TEXT;
-- The lease that a run is carried out under, and how another node has asked for it to end.
ALTER TABLE runs ADD COLUMN lease_id BIGINT;
ALTER TABLE runs ADD COLUMN stop_code TEXT;
