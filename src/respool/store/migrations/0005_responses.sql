-- For clean-up: a stored response is a run with `is_response = 1`. Deleting one clears that flag and its
-- settings, and leaves an ordinary run of its session. A conversation is a session whose origin is 'conversation'.

-- Of a background response: the lengths of its stream's deltas.
-- A finished one has no `cuts` if its server died before it ended.
ALTER TABLE runs ADD COLUMN cuts {bytes};

-- Of a conversation, as JSON. It holds its user's words, so deleting the session clears it.
ALTER TABLE sessions ADD COLUMN metadata TEXT;

-- The ids that items came with. Those that a run gives to its own items say where they are.
-- A row goes with its entry, and keeps nothing alive.
CREATE TABLE item_ids (
    entry_id BIGINT NOT NULL REFERENCES entries (id) ON DELETE CASCADE,
    item_id TEXT NOT NULL,
    PRIMARY KEY (entry_id, item_id)
) {clustered};
CREATE INDEX item_ids_by_name ON item_ids (item_id);

-- A tombstone is an entry that hides items of its ancestors. It erases nothing, since a rewind may undo it.
CREATE INDEX tombstones_by_line ON entries ((COALESCE(line_id, id))) WHERE kind = 'tombstone';

-- One row: random bytes that seal what clients hold for us. Never remove it, and leave it out of exports:
-- without it, the compaction items that clients hold cannot be read.
CREATE TABLE sealing_key (
    id BIGINT PRIMARY KEY,
    secret {bytes} NOT NULL
);
