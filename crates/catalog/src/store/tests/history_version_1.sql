PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE queries (
    sequence INTEGER PRIMARY KEY,
    record TEXT NOT NULL
);
INSERT INTO "queries" VALUES(1,'{"id":"0b6e7c1e-5d0a-4c53-9a3f-2f1f6f0f7a11","sql":"SELECT 1 / 0 FROM orders","database":"shop","dialect":"athena","state":"FAILED","error_name":"DIVISION_BY_ZERO","error_message":"Division by zero","started_at":"2026-01-31T14:05:00.123Z","elapsed_micros":1500,"planning_micros":500,"rows_returned":9,"cost":{"partitions_total":1,"partitions_read":2,"files_total":3,"files_read":4,"bytes_scanned":5,"bytes_fetched":6,"tier1_requests":7,"tier2_requests":8},"dollars":0.25,"athena_dollars":0.5,"scans":[{"table":"shop.orders","location":"s3://lake/orders/","format":"Parquet","rows_scanned":11,"rows_returned":10,"cost":{"partitions_total":1,"partitions_read":2,"files_total":3,"files_read":4,"bytes_scanned":5,"bytes_fetched":6,"tier1_requests":7,"tier2_requests":8}}]}');
COMMIT;
