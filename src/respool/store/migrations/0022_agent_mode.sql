-- One of an external agent's own modes. NULL stands for its default.
ALTER TABLE sessions ADD COLUMN agent_mode TEXT;
