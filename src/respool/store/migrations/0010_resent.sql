-- A digest of the whole conversation at the end of a response, as a client would send it again.
-- It is an index only: without it, that history is stored once more.
ALTER TABLE runs ADD COLUMN digest {bytes};
CREATE INDEX runs_by_digest ON runs (digest, id) WHERE digest IS NOT NULL;
