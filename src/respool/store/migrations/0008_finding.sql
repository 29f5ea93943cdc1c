-- A title without letter case, accents and punctuation, by which SQL narrows a search of titles.
-- It is NULL for an older title until the server has filled it in.
ALTER TABLE sessions ADD COLUMN folded_title TEXT;
CREATE INDEX sessions_unfolded ON sessions (id) WHERE title IS NOT NULL AND folded_title IS NULL;
