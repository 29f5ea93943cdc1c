-- One row: a random name for this copy of the data, and how many commits have changed it.
-- A file beside the database repeats both, so that commits which have gone missing are noticed.
@sqlite CREATE TABLE generation (store BIGINT NOT NULL, number BIGINT NOT NULL);
@sqlite INSERT INTO generation VALUES (0, 0);
