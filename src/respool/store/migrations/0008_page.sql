-- Why a queued run waits until someone sends it. Each run has its own hold, so that a new one can pass the others.
ALTER TABLE runs ADD COLUMN hold_reason TEXT;
-- A person sent it, and decides when it goes on if it is held.
ALTER TABLE runs ADD COLUMN is_attended SMALLINT NOT NULL DEFAULT 0;
UPDATE runs SET hold_reason = 'stopped'
WHERE finished_at IS NULL AND status = 'queued' AND session_id IN (SELECT id FROM sessions WHERE is_held = 1);
ALTER TABLE sessions DROP COLUMN is_held;

-- The plan that a call was allowed with. It runs only while its files are as that plan saw them.
ALTER TABLE open_calls ADD COLUMN plan TEXT;

-- A title without letter case, accents and punctuation, by which SQL narrows a search of titles.
-- It is NULL for an older title until the server has filled it in.
ALTER TABLE sessions ADD COLUMN folded_title TEXT;
CREATE INDEX sessions_unfolded ON sessions (id) WHERE title IS NOT NULL AND folded_title IS NULL;
