-- The tables of catalog.db, history.db and ledger.db, but for the warehouse's. Names sort by their bytes, as there.
CREATE SCHEMA IF NOT EXISTS owlake;

-- A writer locks its part's row.
CREATE TABLE format (part text PRIMARY KEY, version bigint NOT NULL);
INSERT INTO format VALUES ('catalog', 0), ('history', 0), ('ledger', 0);

CREATE TABLE databases (name text COLLATE "C" PRIMARY KEY, definition text NOT NULL);

CREATE TABLE tables (
    id bigint PRIMARY KEY,
    database text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    key_types text NOT NULL,
    definition text NOT NULL,
    UNIQUE (database, name)
);

CREATE TABLE table_versions (
    table_id bigint,
    version bigint,
    definition text NOT NULL,
    PRIMARY KEY (table_id, version)
);

CREATE TABLE partitions (
    id bigint PRIMARY KEY,
    table_id bigint NOT NULL,
    key_values text COLLATE "C" NOT NULL,
    location text NOT NULL,
    storage text,
    parameters text,
    files bigint,
    bytes bigint,
    UNIQUE (table_id, key_values)
);

CREATE TABLE partition_index (
    table_id bigint,
    key_position bigint,
    value bytea,
    partition_id bigint,
    PRIMARY KEY (table_id, key_position, value, partition_id)
);

CREATE TABLE partition_totals (
    table_id bigint PRIMARY KEY,
    partitions bigint NOT NULL,
    sized_partitions bigint NOT NULL,
    files bigint NOT NULL,
    bytes bigint NOT NULL
);

CREATE TABLE reports (
    database text COLLATE "C",
    name text COLLATE "C",
    definition text NOT NULL,
    publication text,
    last_run text,
    PRIMARY KEY (database, name)
);

CREATE TABLE report_runs (sequence bigint PRIMARY KEY, database text NOT NULL, name text NOT NULL, record text NOT NULL);
CREATE INDEX ON report_runs (database, name, sequence);

CREATE TABLE documents (
    scope text COLLATE "C",
    kind text COLLATE "C",
    name text COLLATE "C",
    document text NOT NULL,
    PRIMARY KEY (scope, kind, name)
);
CREATE INDEX ON documents (kind, name);

CREATE TABLE queries (sequence bigint PRIMARY KEY, record text NOT NULL);

CREATE TABLE executions (
    sequence bigint PRIMARY KEY,
    id text NOT NULL UNIQUE,
    scope text NOT NULL,
    token text UNIQUE,
    result_key text,
    record text NOT NULL
);
CREATE INDEX ON executions (scope, sequence);
CREATE INDEX ON executions (result_key, sequence) WHERE result_key IS NOT NULL;

CREATE TABLE daily_spend (
    day text COLLATE "C" PRIMARY KEY,
    statements bigint NOT NULL,
    bytes bigint NOT NULL,
    requests bigint NOT NULL,
    dollars double precision NOT NULL
);

CREATE TABLE balances (
    limit_id text,
    period_start text,
    used double precision NOT NULL,
    breached_amount double precision,
    PRIMARY KEY (limit_id, period_start)
);

CREATE TABLE breaches (
    sequence bigint PRIMARY KEY,
    record text NOT NULL,
    alert_attempts bigint NOT NULL DEFAULT 0,
    alert_due bigint
);

INSERT INTO databases
VALUES (
    'default',
    json_build_object('name', 'default', 'created_at', to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'))
);
