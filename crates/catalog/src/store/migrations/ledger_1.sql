CREATE TABLE balances (
    limit_id TEXT NOT NULL,
    period_start TEXT NOT NULL,
    used REAL NOT NULL,
    breached_amount REAL,
    PRIMARY KEY (limit_id, period_start)
) WITHOUT ROWID;

CREATE TABLE breaches (
    sequence INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    alert_attempts INTEGER NOT NULL DEFAULT 0,
    -- In seconds since 1970. NULL if no alert is owed.
    alert_due INTEGER
);
