-- What was billed for an imported call, so that one that was still being written can be billed its growth.
-- The counts are NULL for a call that was imported before format 8. The cost is a decimal, or NULL if unknown.
ALTER TABLE imported_calls ADD COLUMN input_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cache_read_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cache_write_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN output_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN reasoning_tokens BIGINT;
ALTER TABLE imported_calls ADD COLUMN cost_usd TEXT;

-- Such an older call of Claude Code is found again by its time.
CREATE INDEX ledger_of_claude ON ledger (created_at) WHERE agent = 'claude';
