-- Why a queued run waits until someone sends it. Each run has its own hold, so that a new one can pass the others.
ALTER TABLE runs ADD COLUMN hold_reason TEXT;
-- A person sent it, and decides when it goes on if it is held.
ALTER TABLE runs ADD COLUMN is_attended SMALLINT NOT NULL DEFAULT 0;
UPDATE runs SET hold_reason = 'stopped'
WHERE finished_at IS NULL AND status = 'queued' AND session_id IN (SELECT id FROM sessions WHERE is_held = 1);
ALTER TABLE sessions DROP COLUMN is_held;
