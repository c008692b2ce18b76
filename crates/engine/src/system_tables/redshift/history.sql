-- What statements did. One process is one node with one slice, and each scan is a segment of its query.

CREATE VIEW svl_s3query_summary AS
SELECT user_id AS userid, query_id::int AS query, transaction_id AS xid, session_id AS pid, number AS segment, 0 AS step,
    started_at AS starttime, ended_at AS endtime, least(datediff(us, started_at, ended_at), 2147483647)::int AS elapsed,
    CASE state WHEN 'SUCCEEDED' THEN 0 ELSE 1 END AS aborted, table_name AS external_table_name,
    initcap(format) AS file_format, CASE WHEN partitions_total > 0 THEN 't' ELSE 'f' END AS is_partitioned,
    'f' AS is_rrscan, CASE WHEN is_nested THEN 't' ELSE 'f' END AS is_nested, rows_scanned AS s3_scanned_rows,
    bytes_scanned AS s3_scanned_bytes, rows_returned AS s3query_returned_rows, bytes_returned AS s3query_returned_bytes,
    files_read::int AS files, files_read::int AS files_max, files_read::int AS files_avg,
    split_bytes_count::int AS splits, split_bytes_count::int AS splits_max, split_bytes_count::int AS splits_avg,
    split_bytes_sum AS total_split_size, split_bytes_max AS max_split_size, split_bytes_mean::bigint AS avg_split_size,
    retries_sum::int AS total_retries, retries_max::int AS max_retries, request_time_max::int AS max_request_duration,
    request_time_mean AS avg_request_duration, parallelism_max::int AS max_request_parallelism,
    parallelism_mean AS avg_request_parallelism, slowdowns_sum AS total_slowdown_count,
    slowdowns_max::int AS max_slowdown_count
FROM "$scans";

CREATE VIEW svl_s3partition AS
SELECT query_id::int AS query, number AS segment, 0 AS node, 0 AS slice, started_at AS starttime, ended_at AS endtime,
    datediff(us, started_at, ended_at) AS duration, partitions_total::int AS total_partitions,
    partitions_qualified::int AS qualified_partitions, partitions_qualified::int AS assigned_partitions,
    'p' AS assignment
FROM "$scans" WHERE partitions_total > 0;

CREATE VIEW sys_external_query_detail AS
SELECT user_id, query_id, transaction_id, 1 AS child_query_sequence, number AS segment_id, 'S3' AS source_type,
    started_at AS start_time, ended_at AS end_time, datediff(us, started_at, ended_at) AS duration,
    partitions_total::int AS total_partitions, partitions_qualified::int AS qualified_partitions,
    files_read AS scanned_files, rows_scanned AS returned_rows, bytes_scanned AS returned_bytes,
    initcap(format) AS file_format, location AS file_location, NULL::varchar AS external_query_text,
    warning AS warning_message, table_name, 't' AS is_recursive, CASE WHEN is_nested THEN 't' ELSE 'f' END AS is_nested,
    listing_time / 1000 AS s3list_time, NULL::bigint AS get_partition_time
FROM "$scans";

CREATE VIEW sys_query_history AS
SELECT user_id, query_id, label AS query_label, transaction_id, session_id, database AS database_name, kind AS query_type,
    decode(state, 'SUCCEEDED', 'success', 'FAILED', 'failed', 'canceled') AS status, is_reused AS result_cache_hit,
    started_at AS start_time, ended_at AS end_time, elapsed AS elapsed_time, queued AS queue_time,
    elapsed - planning - queued AS execution_time, error AS error_message, rows_returned AS returned_rows,
    bytes_returned AS returned_bytes, sql AS query_text, version() AS redshift_version, usage_limit,
    'primary' AS compute_type, 0::bigint AS compile_time, greatest(planning - lock_wait, 0) AS planning_time,
    lock_wait AS lock_wait_time, service_class AS service_class_id, queue AS service_class_name,
    'normal' AS query_priority, 'false' AS short_query_accelerated, text_hash AS user_query_hash,
    shape_hash AS generic_query_hash, 1 AS query_hash_version, NULL::int AS result_cache_query_id, user_name AS username
FROM "$queries";

CREATE VIEW stl_query AS
SELECT user_id AS userid, query_id::int AS query, label, transaction_id AS xid, session_id AS pid, database,
    sql AS querytxt, started_at AS starttime, ended_at AS endtime, CASE state WHEN 'SUCCEEDED' THEN 0 ELSE 1 END AS aborted
FROM "$queries" WHERE kind NOT IN ('DDL', 'UTILITY');

CREATE VIEW sys_external_query_error AS
SELECT user_id, query_id, file AS file_location, '0:0:' || line AS rowid, column_name, original AS original_value,
    modified AS modified_value, trigger_name AS "trigger", action, action_value, error_code
FROM "$losses";

CREATE VIEW svl_spectrum_scan_error AS
SELECT user_id AS userid, query_id::int AS query, file_location AS location, rowid, column_name AS colname,
    original_value, modified_value, "trigger", action, action_value, error_code
FROM sys_external_query_error;

CREATE VIEW stl_load_errors AS
SELECT user_id AS userid, 0 AS slice, r.oid AS tbl, started_at AS starttime, session_id AS "session", query_id::int AS query,
    file AS filename, line AS line_number, column_name AS colname, column_type AS type, raw_line,
    raw_value AS raw_field_value, code AS err_code, reason AS err_reason
FROM "$load_faults" f LEFT JOIN "$relations" r ON f.table_name = r.schema_name || '.' || r.name;

CREATE VIEW sys_load_error_detail AS
SELECT userid AS user_id, query::bigint AS query_id, "session" AS session_id, current_database() AS database_name,
    tbl AS table_id, starttime AS start_time, filename AS file_name, line_number, colname AS column_name,
    type AS column_type, err_code AS error_code, err_reason AS error_message
FROM stl_load_errors;

CREATE VIEW stl_wlm_rule_action AS
SELECT user_id AS userid, query_id::int AS query, service_class, "rule", action, acted_at AS recordtime,
    '' AS action_value, queue AS service_class_name
FROM "$rule_actions";

CREATE VIEW stl_usage_control AS
SELECT breached_at AS eventtime, q.query_id::int AS query, b.transaction_id AS xid, b.session_id AS pid, usage_limit_id,
    'SPECTRUM' AS feature_type
FROM "$usage_breaches" b LEFT JOIN "$queries" q ON q.uuid = b.query_id;
