-- When a session with a key starts afresh, as JSON, and when that was set. Both move on with the key.
ALTER TABLE sessions ADD COLUMN reset TEXT;
ALTER TABLE sessions ADD COLUMN reset_set_at BIGINT;
-- The fresh session that took this one's place. Unlike a successor, it shares no entries with it.
ALTER TABLE sessions ADD COLUMN reset_to_id BIGINT;
