CREATE TABLE executions (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    scope TEXT NOT NULL,
    token TEXT UNIQUE,
    result_key TEXT,
    record TEXT NOT NULL
);

CREATE INDEX executions_of_scope ON executions (scope);
CREATE INDEX executions_by_result ON executions (result_key) WHERE result_key IS NOT NULL;
