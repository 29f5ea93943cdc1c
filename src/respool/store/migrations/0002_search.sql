-- Full-text search. The index knows which entries hold a word, and nothing more: no text, no positions.
-- Words arrive already split and folded, so the tokenizer only has to cut at spaces.
@sqlite CREATE VIRTUAL TABLE search USING fts5 (words, content = '', detail = none, columnsize = 0, tokenize = 'ascii');
-- To skip to an entry, FTS5 decodes the whole page that it is on. Small pages keep that cheap.
@sqlite INSERT INTO search (search, rank) VALUES ('pgsz', 1000);
-- With the default of 4, a few small segments can keep a purge from going on.
@sqlite INSERT INTO search (search, rank) VALUES ('usermerge', 2);

@postgres CREATE TABLE search (id BIGINT PRIMARY KEY, words TEXT[] COLLATE "C" NOT NULL);
@postgres CREATE INDEX search_by_word ON search USING GIN (words);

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

-- To find a session that holds an entry.
CREATE INDEX checkpoints_at_entry ON checkpoints (entry_id);

-- An imported row of the ledger may stand for several calls. NULL if nobody knows for how many.
ALTER TABLE ledger ADD COLUMN calls BIGINT DEFAULT 1;

-- The ledger up to `ledger_summed.through_id`, summed by quarter of an hour: once for each session, and once
-- for all of them under the id -1. Calls outside any session have the id 0.
CREATE TABLE ledger_sums (
    session_id BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    calls BIGINT NOT NULL,
    calls_with_usage BIGINT NOT NULL,
    calls_with_price BIGINT NOT NULL,
    uncounted BIGINT NOT NULL,
    micro_usd BIGINT NOT NULL,
    pico_usd BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    PRIMARY KEY (session_id, created_at, agent, model, purpose)
) {clustered};

CREATE TABLE ledger_summed (through_id BIGINT NOT NULL);
INSERT INTO ledger_summed VALUES (0);
