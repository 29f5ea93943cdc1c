-- Full-text search.
SELECT 1;
