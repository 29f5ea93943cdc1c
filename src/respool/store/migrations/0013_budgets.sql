-- A budget covers the calls that match all it names. 0, an empty digest and NULL name nothing.
CREATE TABLE budgets (
    id {id},
    name TEXT NOT NULL UNIQUE,
    key_id BIGINT NOT NULL,
    user_digest {bytes} NOT NULL,
    is_for_each_user SMALLINT NOT NULL,
    workspace TEXT,
    max_usd TEXT,
    max_tokens BIGINT,
    period TEXT NOT NULL,
    tz TEXT NOT NULL,
    warn_at DOUBLE PRECISION NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX budgets_by_payer ON budgets (user_digest, key_id);

-- The ledger's sum for a budget's current period, and its largest call. Below 0, an id is that of a key with `max_usd`.
CREATE TABLE budget_spending (
    budget_id BIGINT NOT NULL,
    period_start BIGINT NOT NULL,
    user_digest {bytes} NOT NULL,
    micro_usd BIGINT NOT NULL,
    pico_usd BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    largest_micro_usd BIGINT NOT NULL,
    largest_tokens BIGINT NOT NULL,
    PRIMARY KEY (budget_id, period_start, user_digest)
) {clustered};

-- What a model call that is under way may cost. It goes in the transaction that bills the call.
CREATE TABLE budget_holds (
    holder TEXT PRIMARY KEY,
    owner_id BIGINT NOT NULL,
    user_digest {bytes} NOT NULL,
    workspace TEXT,
    micro_usd BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    prompt_tokens BIGINT NOT NULL,
    lease_id BIGINT,
    created_at BIGINT NOT NULL
) {clustered};

-- Two leaky buckets for each key with a rate limit, and when they were this full.
CREATE TABLE key_rates (
    key_id BIGINT PRIMARY KEY,
    requests DOUBLE PRECISION NOT NULL,
    tokens DOUBLE PRECISION NOT NULL,
    measured_at BIGINT NOT NULL
) {clustered};
