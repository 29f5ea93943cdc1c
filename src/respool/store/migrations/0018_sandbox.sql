-- How far a session's commands are confined: 'off', 'workspace' or 'offline'.
ALTER TABLE sessions ADD COLUMN sandbox TEXT NOT NULL DEFAULT 'off';
