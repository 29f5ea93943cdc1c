-- Files that were uploaded to /v1/files. An owner is a key, or 0 for the server's token.
CREATE TABLE files (
    id {id},
    -- It begins with the time, so it also gives the order of a list.
    uid TEXT NOT NULL UNIQUE,
    owner_id BIGINT NOT NULL,
    blob_id BIGINT NOT NULL REFERENCES blobs (id),
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    purpose TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- From this time on nothing finds it, and the next sweep removes it.
    expires_at BIGINT
);
CREATE INDEX files_by_owner ON files (owner_id, uid) WHERE owner_id != 0;
CREATE INDEX files_by_blob ON files (blob_id);
CREATE INDEX files_by_expiry ON files (expires_at) WHERE expires_at IS NOT NULL;
