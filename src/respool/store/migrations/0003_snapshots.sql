-- Workspace snapshots. store/snapshots.py says what clean-up may remove.

CREATE TABLE snapshots (
    id {id},
    -- A hash of the other columns but the time, so that one state has one row.
    fingerprint {bytes} NOT NULL UNIQUE,
    status TEXT NOT NULL,
    -- The top folder's listing. NULL if the snapshot failed.
    root_blob_id BIGINT REFERENCES blobs (id),
    lacks {bytes} NOT NULL,
    error TEXT,
    -- When the id was last handed out.
    taken_at BIGINT NOT NULL
);
CREATE INDEX snapshots_by_root ON snapshots (root_blob_id);

-- From a folder's listing to each blob that it names.
CREATE TABLE blob_refs (
    parent_id BIGINT NOT NULL REFERENCES blobs (id) ON DELETE CASCADE,
    child_id BIGINT NOT NULL REFERENCES blobs (id)
);
CREATE INDEX blob_refs_by_parent ON blob_refs (parent_id);
CREATE INDEX blob_refs_by_child ON blob_refs (child_id);

-- Blobs of a snapshot that is still being written, or whose id may not be stored yet.
CREATE TABLE blob_holds (
    blob_id BIGINT NOT NULL REFERENCES blobs (id),
    holder BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (blob_id, holder)
);
