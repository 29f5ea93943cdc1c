-- Workspace snapshots.
SELECT 1;
