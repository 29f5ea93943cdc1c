-- A run that may change nothing, until a person accepts its plan.
ALTER TABLE runs ADD COLUMN is_planning SMALLINT NOT NULL DEFAULT 0;
-- A run that calls no model: its input is a person's own shell command.
ALTER TABLE runs ADD COLUMN is_command SMALLINT NOT NULL DEFAULT 0;
