-- A large value is stored in pieces, each of them a blob. Its own column then lists their hashes.
-- An entry keeps its pieces through `entry_blobs`.
CREATE TABLE blob_pieces (
    blob_id BIGINT NOT NULL REFERENCES blobs (id) ON DELETE CASCADE,
    piece_id BIGINT NOT NULL REFERENCES blobs (id),
    PRIMARY KEY (blob_id, piece_id)
) {clustered};
CREATE INDEX blob_pieces_by_piece ON blob_pieces (piece_id);

-- The images, files and pieces of input that waits. Older rows of the inbox have their bytes in them.
CREATE TABLE inbox_blobs (
    inbox_id BIGINT NOT NULL REFERENCES inbox (id) ON DELETE CASCADE,
    blob_id BIGINT NOT NULL REFERENCES blobs (id),
    PRIMARY KEY (inbox_id, blob_id)
) {clustered};
CREATE INDEX inbox_blobs_by_blob ON inbox_blobs (blob_id);

-- A large request is a blob, and `request` is then empty.
ALTER TABLE resumable ADD COLUMN request_blob_id BIGINT;
CREATE INDEX resumable_by_request ON resumable (request_blob_id) WHERE request_blob_id IS NOT NULL;
