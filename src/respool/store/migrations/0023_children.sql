-- A child session works on one task for another session: the one whose run made this tool call.
ALTER TABLE sessions ADD COLUMN child_of_id BIGINT;
ALTER TABLE sessions ADD COLUMN child_of_run_id BIGINT;
ALTER TABLE sessions ADD COLUMN child_of_call_id TEXT;
CREATE INDEX sessions_by_child_of ON sessions (child_of_id) WHERE child_of_id IS NOT NULL;
