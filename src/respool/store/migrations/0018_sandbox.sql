-- How far a session's commands are confined: 'off', 'workspace' or 'offline'. NULL stands for the server's default.
ALTER TABLE sessions ADD COLUMN sandbox TEXT;
