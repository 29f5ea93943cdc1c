-- What import remembers. Names from outside are kept only as digests, so no text outlives its session here.

-- When Respool itself drove an agent's session, and so has billed its model calls already.
CREATE TABLE driven_times (
    native_digest {bytes} NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (native_digest, since)
) {clustered};
