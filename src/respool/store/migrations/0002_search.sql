-- Full-text search. The index knows which entries hold a word, and nothing more: no text, no positions.
-- Words arrive already split and folded, so the tokenizer only has to cut at spaces.
CREATE VIRTUAL TABLE search USING fts5 (words, content = '', detail = none, columnsize = 0, tokenize = 'ascii');
-- With the default of 4, a few small segments can keep a purge from going on.
INSERT INTO search (search, rank) VALUES ('usermerge', 2);

-- One row.
CREATE TABLE search_state (
    -- Every entry up to this one is in the index, and none after it.
    indexed_id BIGINT NOT NULL,
    -- The version of the rules by which the words were split.
    rules TEXT,
    -- 'due' or 'merging' while the index's pages may still hold words that were forgotten.
    purge TEXT
);
INSERT INTO search_state (indexed_id) VALUES (0);

CREATE INDEX checkpoints_at_entry ON checkpoints (entry_id);
