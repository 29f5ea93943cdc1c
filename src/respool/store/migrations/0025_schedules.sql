-- Input that is sent at set times: to one session, or each time to a fresh one with `settings`.
CREATE TABLE schedules (
    id {id},
    uid TEXT NOT NULL UNIQUE,
    owner_id BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    name TEXT,
    cron TEXT,
    once_at BIGINT,
    tz TEXT NOT NULL,
    input TEXT NOT NULL,
    session_id BIGINT,
    settings TEXT,
    -- The node that has the workspace in `settings`.
    node TEXT,
    end_user TEXT,
    limits TEXT,
    deliver TEXT,
    webhook TEXT,
    check_command TEXT,
    pause_reason TEXT,
    -- Null while it is paused, and once it has no time left. A firing moves it on in its own transaction.
    next_at BIGINT,
    -- What the clock said when `next_at` was set.
    planned_at BIGINT NOT NULL,
    failures INTEGER NOT NULL
);
CREATE INDEX schedules_by_next ON schedules (next_at) WHERE next_at IS NOT NULL;
CREATE INDEX schedules_by_owner ON schedules (owner_id);
CREATE INDEX schedules_by_session ON schedules (session_id) WHERE session_id IS NOT NULL;

-- What became of each time. Nothing here quotes an input, an answer or what a check printed.
CREATE TABLE firings (
    id {id},
    schedule_id BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    fired_at BIGINT NOT NULL,
    is_manual INTEGER NOT NULL,
    -- Null until its run has ended.
    outcome TEXT,
    code TEXT,
    detail TEXT,
    session_id BIGINT,
    run_id BIGINT,
    -- Whether we have said that its run is blocked.
    is_reported INTEGER NOT NULL
);
CREATE INDEX firings_by_schedule ON firings (schedule_id, id);
CREATE INDEX firings_by_session ON firings (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX firings_open ON firings (run_id) WHERE outcome IS NULL;
