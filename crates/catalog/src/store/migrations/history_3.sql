CREATE TABLE daily_spend (
    day TEXT PRIMARY KEY,
    statements INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    dollars REAL NOT NULL
) WITHOUT ROWID;

INSERT INTO daily_spend
SELECT substr(record ->> 'started_at', 1, 10), count(*), coalesce(sum(record ->> '$.cost.bytes_scanned'), 0),
    coalesce(sum((record ->> '$.cost.tier1_requests') + (record ->> '$.cost.tier2_requests')), 0), total(record ->> 'dollars')
FROM queries WHERE json_valid(record) AND record ->> 'started_at' IS NOT NULL GROUP BY 1;
