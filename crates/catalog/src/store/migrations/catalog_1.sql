CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY,
    database TEXT NOT NULL,
    name TEXT NOT NULL,
    -- The partition keys' types, which the values in partition_index were read as.
    key_types TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (database, name)
);

CREATE TABLE partitions (
    id INTEGER PRIMARY KEY,
    table_id INTEGER NOT NULL,
    key_values TEXT NOT NULL,
    location TEXT NOT NULL,
    storage TEXT,
    parameters TEXT,
    files INTEGER,
    bytes INTEGER,
    UNIQUE (table_id, key_values)
);

-- A row for each key of each partition. Values are encoded so that their bytes sort as their type does.
CREATE TABLE partition_index (
    table_id INTEGER NOT NULL,
    key_position INTEGER NOT NULL,
    value BLOB NOT NULL,
    partition_id INTEGER NOT NULL,
    PRIMARY KEY (table_id, key_position, value, partition_id)
) WITHOUT ROWID;

CREATE TABLE partition_totals (
    table_id INTEGER PRIMARY KEY,
    partitions INTEGER NOT NULL,
    sized_partitions INTEGER NOT NULL,
    files INTEGER NOT NULL,
    bytes INTEGER NOT NULL
);

CREATE TABLE reports (
    database TEXT NOT NULL,
    name TEXT NOT NULL,
    definition TEXT NOT NULL,
    publication TEXT,
    last_run TEXT,
    PRIMARY KEY (database, name)
);

CREATE TABLE report_runs (
    sequence INTEGER PRIMARY KEY,
    database TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL
);

CREATE INDEX runs_of_report ON report_runs (database, name);

INSERT INTO databases
VALUES ('default', json_object('name', 'default', 'created_at', strftime('%Y-%m-%dT%H:%M:%SZ')));
