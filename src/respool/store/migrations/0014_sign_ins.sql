-- After a rotation, the secret before it works until the end of its grace time.
ALTER TABLE api_keys ADD COLUMN rotated_at BIGINT;
ALTER TABLE api_keys ADD COLUMN old_hash {bytes};
ALTER TABLE api_keys ADD COLUMN grace_until BIGINT;
CREATE UNIQUE INDEX api_keys_by_old_hash ON api_keys (old_hash);

-- One row for each browser that is signed in to the page, by a hash of its cookie.
CREATE TABLE sign_ins (
    id {id},
    hash {bytes} NOT NULL UNIQUE,
    -- A key, or 0 for the server's token.
    owner_id BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_owner ON sign_ins (owner_id, id);
