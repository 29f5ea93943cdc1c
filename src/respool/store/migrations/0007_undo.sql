-- JSON: the branch, commit and stashes of each repository in or around the folder.
ALTER TABLE snapshots ADD COLUMN git TEXT;

-- JSON lists of paths: those outside the workspace that changed meanwhile, and, if the server died in the span,
-- those that may have changed after that.
ALTER TABLE spans ADD COLUMN outside TEXT;
ALTER TABLE spans ADD COLUMN doubtful TEXT;
-- A merge is a span without a run. It brought in a fork's files as they are in a snapshot.
ALTER TABLE spans ADD COLUMN merged_session_id BIGINT;
ALTER TABLE spans ADD COLUMN merged_snapshot_id BIGINT;
CREATE INDEX spans_by_merged_session ON spans (merged_session_id) WHERE merged_session_id IS NOT NULL;
CREATE INDEX spans_by_merged_snapshot ON spans (merged_snapshot_id) WHERE merged_snapshot_id IS NOT NULL;
CREATE INDEX spans_by_session ON spans (session_id);

-- JSON: what a rewind does to branches.
ALTER TABLE rewinds ADD COLUMN git_moves TEXT;

-- What tells the workspace's folder from any other, wherever it is moved.
ALTER TABLE sessions ADD COLUMN folder_id TEXT;
CREATE INDEX sessions_by_folder ON sessions (folder_id) WHERE folder_id IS NOT NULL;
-- JSON: the worktree that Respool made for the session.
ALTER TABLE sessions ADD COLUMN worktree TEXT;
