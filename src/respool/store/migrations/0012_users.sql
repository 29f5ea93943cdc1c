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
