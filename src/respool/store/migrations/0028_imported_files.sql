-- The files that a session was imported from, by a digest of their paths, so that the next import can skip them.
-- A row counts while the session's head is still `head_id`. `bookmark` is the command's own, and `entry_id` is the
-- entry at the place that it names.
CREATE TABLE imported_files (
    digest {bytes} PRIMARY KEY,
    session_id BIGINT NOT NULL,
    head_id BIGINT,
    entry_id BIGINT,
    bookmark TEXT NOT NULL
) {clustered};

CREATE INDEX imported_files_by_session ON imported_files (session_id);
