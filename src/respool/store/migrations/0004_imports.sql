-- What was imported.
SELECT 1;
