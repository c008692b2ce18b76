PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    definition TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "databases" VALUES('default','{"name":"default","created_at":"2026-12-25T20:59:03Z"}');
INSERT INTO "databases" VALUES('shop','{"name":"shop","comment":"Sales","location":"s3://lake/shop/","parameters":{"owner":"finance"},"created_at":"2026-01-31T14:05:00.123Z"}');
CREATE TABLE partition_index (
    table_id INTEGER NOT NULL,
    key_position INTEGER NOT NULL,
    value BLOB NOT NULL,
    partition_id INTEGER NOT NULL,
    PRIMARY KEY (table_id, key_position, value, partition_id)
) WITHOUT ROWID;
INSERT INTO "partition_index" VALUES(1,0,X'00',2);
INSERT INTO "partition_index" VALUES(1,0,X'017FFFFFFFFFFFFFFD',1);
INSERT INTO "partition_index" VALUES(1,1,X'00',2);
INSERT INTO "partition_index" VALUES(1,1,X'01C3A9',1);
INSERT INTO "partition_index" VALUES(1,2,X'00',2);
INSERT INTO "partition_index" VALUES(1,2,X'018000000000004D47',1);
INSERT INTO "partition_index" VALUES(1,3,X'00',2);
INSERT INTO "partition_index" VALUES(1,3,X'0180000000000000000000000000000096',1);
INSERT INTO "partition_index" VALUES(1,4,X'00',2);
INSERT INTO "partition_index" VALUES(1,4,X'013FFC000000000000',1);
INSERT INTO "partition_index" VALUES(1,5,X'00',2);
INSERT INTO "partition_index" VALUES(1,5,X'018006129670600800',1);
INSERT INTO "partition_index" VALUES(1,6,X'00',2);
INSERT INTO "partition_index" VALUES(1,6,X'018000000000000001',1);
CREATE TABLE partition_totals (
    table_id INTEGER PRIMARY KEY,
    partitions INTEGER NOT NULL,
    sized_partitions INTEGER NOT NULL,
    files INTEGER NOT NULL,
    bytes INTEGER NOT NULL
);
INSERT INTO "partition_totals" VALUES(1,2,1,3,4096);
INSERT INTO "partition_totals" VALUES(2,0,0,0,0);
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
INSERT INTO "partitions" VALUES(1,1,'["-03","é","2024-03-01","1.5","-2.5","2024-03-01 10:00:00","true"]','s3://lake/t/-03/é/2024-03-01/1.5/-2.5/2024-03-01 10:00:00/true','{"columns":[],"location":"","input_format":"org.apache.hadoop.hive.ql.io.orc.OrcInputFormat","output_format":"org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat","serde":"org.apache.hadoop.hive.ql.io.orc.OrcSerde","serde_parameters":{},"bucketing":null}','{"numRows":"5"}',3,4096);
INSERT INTO "partitions" VALUES(2,1,'["__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__","__HIVE_DEFAULT_PARTITION__"]','s3://lake/t/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__/__HIVE_DEFAULT_PARTITION__',NULL,NULL,NULL,NULL);
CREATE TABLE tables (
    id INTEGER PRIMARY KEY,
    database TEXT NOT NULL,
    name TEXT NOT NULL,
    key_types TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (database, name)
);
INSERT INTO "tables" VALUES(1,'shop','orders','int;string;date;decimal(9,2);double;timestamp;boolean','{"database":"shop","name":"orders","storage":{"columns":[{"name":"id","hive_type":"bigint","comment":"Unique"}],"location":"s3://lake/orders/","input_format":"org.apache.hadoop.mapred.TextInputFormat","output_format":"org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat","serde":"org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe","serde_parameters":{"field.delim":"\t"},"bucketing":{"columns":["id"],"sorted_by":[{"name":"id","ascending":false}],"bucket_count":4}},"partition_keys":[{"name":"k0","hive_type":"int","comment":null},{"name":"k1","hive_type":"string","comment":null},{"name":"k2","hive_type":"date","comment":null},{"name":"k3","hive_type":"decimal(9,2)","comment":null},{"name":"k4","hive_type":"double","comment":null},{"name":"k5","hive_type":"timestamp","comment":null},{"name":"k6","hive_type":"boolean","comment":null}],"parameters":{"numRows":"7"},"view":null,"dialect":"redshift","created_at":"2026-01-31T14:05:00.123Z","updated_at":"2026-01-31T14:05:00.123Z"}');
INSERT INTO "tables" VALUES(2,'shop','recent','','{"database":"shop","name":"recent","storage":{"columns":[],"location":"","input_format":"","output_format":"","serde":"","serde_parameters":{},"bucketing":null},"partition_keys":[],"parameters":{},"view":{"sql":"SELECT * FROM t","database":"default","columns":[{"name":"c","ty":{"Row":[{"name":"f","ty":{"Row":[{"name":null,"ty":"TinyInt"},{"name":null,"ty":"SmallInt"},{"name":null,"ty":"Integer"},{"name":null,"ty":"BigInt"},{"name":null,"ty":"Real"},{"name":null,"ty":"Double"},{"name":null,"ty":{"Decimal":{"precision":9,"scale":2}}},{"name":null,"ty":"Date"},{"name":null,"ty":{"Time":3}},{"name":null,"ty":{"TimeWithZone":3}},{"name":null,"ty":{"Timestamp":6}},{"name":null,"ty":{"TimestampWithZone":3}},{"name":null,"ty":{"Char":2}},{"name":null,"ty":{"Varchar":2}},{"name":null,"ty":{"Varchar":null}},{"name":null,"ty":"Varbinary"},{"name":null,"ty":"Json"},{"name":null,"ty":"Uuid"},{"name":null,"ty":"IpAddress"},{"name":null,"ty":"Boolean"},{"name":null,"ty":"IntervalYearToMonth"},{"name":null,"ty":"IntervalDayToSecond"},{"name":null,"ty":{"Map":["Integer",{"Array":"Unknown"}]}}]}}]}}],"has_column_list":true,"materialization":{"is_incremental":true,"refreshed_at":"2026-01-31T14:05:00.123Z"}},"dialect":"athena","created_at":"1970-01-01T00:00:00Z","updated_at":"1970-01-01T00:00:00Z"}');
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
INSERT INTO "reports" VALUES('shop','daily','{"name":{"database":"shop","name":"daily"},"views":[{"database":"shop","name":"recent"}],"destination":"s3://lake/daily.json","interval_seconds":3600}','{"version":"abc","as_of":"2026-01-31T14:05:00.123Z"}','{"report":{"database":"shop","name":"daily"},"query_id":"q","is_scheduled":true,"state":"FAILED","is_published":true,"error_name":"HIVE_BAD_DATA","error_message":"Not gzip","as_of":"2026-01-31T14:05:00.123Z","started_at":"2026-01-31T14:05:00.123Z","elapsed_micros":1500,"cost":{"files_read":4},"dollars":0.25}');
INSERT INTO "report_runs" VALUES(1,'shop','daily','{"report":{"database":"shop","name":"daily"},"query_id":"q","is_scheduled":true,"state":"FAILED","is_published":true,"error_name":"HIVE_BAD_DATA","error_message":"Not gzip","as_of":"2026-01-31T14:05:00.123Z","started_at":"2026-01-31T14:05:00.123Z","elapsed_micros":1500,"cost":{"files_read":4},"dollars":0.25}');
COMMIT;
