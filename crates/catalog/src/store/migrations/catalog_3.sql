CREATE TABLE warehouse (version INTEGER NOT NULL);

-- A schema's own row has an empty name.
CREATE TABLE warehouse_objects (
    schema TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (schema, name)
);

CREATE TABLE retired_files (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL
) WITHOUT ROWID;

INSERT INTO warehouse VALUES (1);

INSERT INTO warehouse_objects
VALUES (
    'public', '', 1,
    json_object('owner', 'owlake', 'created_at', strftime('%Y-%m-%dT%H:%M:%SZ'), 'definition', 'schema')
);
