-- Redshift's own views of schemas, tables and columns, and the standard's.

CREATE VIEW svv_external_schemas AS
SELECT oid AS esoid, 1::smallint AS eskind, name AS schemaname, owner_id AS esowner, database AS databasename,
    options AS esoptions
FROM "$schemas" WHERE database IS NOT NULL;

CREATE VIEW svv_external_tables AS
SELECT current_database() AS redshift_database_name, schema_name AS schemaname, name AS tablename,
    CASE WHEN definition IS NULL THEN 'TABLE' ELSE 'VIEW' END AS tabletype, location, input_format, output_format,
    serde AS serialization_lib, serde_parameters, 0 AS compressed, parameters
FROM "$relations" WHERE is_external;

CREATE VIEW svv_external_columns AS
SELECT current_database() AS redshift_database_name, schema_name AS schemaname, table_name AS tablename,
    name AS columnname, external_type, number AS columnnum, partition_key AS part_key, 'true' AS is_nullable
FROM "$columns" WHERE external_type IS NOT NULL;

CREATE VIEW svv_external_partitions AS
SELECT schema_name AS schemaname, table_name AS tablename, key_values AS "values", left(location, 128) AS location,
    input_format, output_format, serde AS serialization_lib, serde_parameters, 0 AS compressed, parameters
FROM "$partitions";

CREATE VIEW svv_redshift_databases AS
SELECT current_database() AS database_name, NULL::int AS database_owner, 'local' AS database_type,
    NULL::varchar AS database_acl, NULL::varchar AS database_options, 'Snapshot Isolation' AS database_isolation_level;

CREATE VIEW svv_all_schemas AS
SELECT current_database() AS database_name, name AS schema_name, owner_id AS schema_owner,
    CASE WHEN database IS NULL THEN 'local' ELSE 'external' END AS schema_type, NULL::varchar AS schema_acl,
    database AS source_database, options AS schema_option
FROM "$schemas";

CREATE VIEW svv_tables AS
SELECT current_database() AS table_catalog, schema_name AS table_schema, name AS table_name,
    CASE WHEN is_external THEN 'EXTERNAL TABLE' WHEN definition IS NOT NULL THEN 'VIEW'
        WHEN schema_name = 'pg_temp' THEN 'LOCAL TEMPORARY' ELSE 'BASE TABLE' END AS table_type, comment AS remarks
FROM "$relations";

CREATE VIEW svv_all_tables AS
SELECT table_catalog AS database_name, table_schema AS schema_name, table_name,
    replace(table_type, 'BASE ', '') AS table_type, NULL::varchar AS table_acl, remarks
FROM svv_tables;

CREATE VIEW $all_columns AS
SELECT schema_name, table_name, name, number, default_value, is_not_null, data_type, character_length,
    numeric_precision, numeric_scale, comment
FROM "$columns"
UNION ALL
SELECT view_schema, view_name, col_name, col_num, NULL, false, split_part(col_type, '(', 1),
    CASE WHEN col_type LIKE 'char%(%' THEN regexp_substr(col_type, '[0-9]+')::int END,
    CASE WHEN col_type LIKE 'numeric(%' THEN regexp_substr(col_type, '[0-9]+')::int END,
    CASE WHEN col_type LIKE 'numeric(%' THEN regexp_substr(col_type, '[0-9]+', 1, 2)::int END, NULL
FROM "$pg_get_late_binding_view_cols";

CREATE VIEW svv_columns AS
SELECT current_database() AS table_catalog, schema_name AS table_schema, table_name, name AS column_name,
    number AS ordinal_position, default_value AS column_default,
    CASE WHEN is_not_null THEN 'NO' ELSE 'YES' END AS is_nullable, data_type,
    character_length AS character_maximum_length, numeric_precision,
    CASE WHEN data_type = 'numeric' THEN 10 WHEN numeric_precision IS NOT NULL THEN 2 END AS numeric_precision_radix,
    numeric_scale, CASE WHEN data_type LIKE 'time%' THEN 6 END AS datetime_precision, NULL::varchar AS interval_type,
    NULL::varchar AS interval_precision, NULL::varchar AS character_set_catalog, NULL::varchar AS character_set_schema,
    NULL::varchar AS character_set_name, NULL::varchar AS collation_catalog, NULL::varchar AS collation_schema,
    NULL::varchar AS collation_name, NULL::varchar AS domain_name, comment AS remarks
FROM "$all_columns";

CREATE VIEW svv_all_columns AS
SELECT table_catalog AS database_name, table_schema AS schema_name, table_name, column_name, ordinal_position,
    column_default, is_nullable, data_type, character_maximum_length, numeric_precision, numeric_scale, remarks
FROM svv_columns;

CREATE VIEW svv_table_info AS
SELECT current_database() AS database, schema_name AS "schema", oid AS table_id, name AS "table",
    nvl('KEY(' || distribution_key || ')', 'EVEN') AS diststyle, sort_key AS sortkey1,
    (bytes + 1048575) / 1048576 AS size, row_count AS tbl_rows, row_count AS estimated_visible_rows, file_count AS files
FROM "$relations" WHERE row_count IS NOT NULL;

CREATE VIEW svv_mv_info AS
SELECT current_database() AS database_name, schema_name, owner AS user_name, name,
    CASE WHEN refresh_seconds IS NULL THEN 'f' ELSE 't' END AS autorefresh, refresh_seconds, refreshed_at
FROM "$relations" WHERE is_materialized;

CREATE VIEW pg_table_def AS
SELECT schema_name AS schemaname, table_name AS tablename, name AS "column", format_type(type_oid, type_modifier) AS type,
    encoding, is_distribution_key AS distkey, sort_position AS sortkey, is_not_null AS "notnull"
FROM "$columns" WHERE is_visible AND external_type IS NULL;

CREATE VIEW information_schema.schemata AS
SELECT current_database() AS catalog_name, name AS schema_name, owner AS schema_owner FROM "$schemas";

CREATE VIEW information_schema.tables AS
SELECT table_catalog, table_schema, table_name, table_type FROM svv_tables WHERE table_type <> 'EXTERNAL TABLE';

CREATE VIEW information_schema.views AS
SELECT current_database() AS table_catalog, schemaname AS table_schema, viewname AS table_name,
    definition AS view_definition
FROM pg_views;

CREATE VIEW information_schema.columns AS
SELECT current_database() AS table_catalog, schema_name AS table_schema, table_name, c.name AS column_name,
    number AS ordinal_position, default_value AS column_default,
    CASE WHEN is_not_null THEN 'NO' ELSE 'YES' END AS is_nullable, data_type,
    character_length AS character_maximum_length, numeric_precision, numeric_scale, t.name AS udt_name
FROM "$columns" c JOIN "$types" t ON t.oid = c.type_oid WHERE external_type IS NULL;

CREATE VIEW information_schema.table_constraints AS
SELECT current_database() AS constraint_catalog, schema_name AS constraint_schema, name || '_pkey' AS constraint_name,
    current_database() AS table_catalog, schema_name AS table_schema, name AS table_name, 'PRIMARY KEY' AS constraint_type
FROM "$relations" WHERE primary_key IS NOT NULL;

CREATE VIEW information_schema.key_column_usage AS
SELECT current_database() AS constraint_catalog, schema_name AS constraint_schema,
    table_name || '_pkey' AS constraint_name, current_database() AS table_catalog, schema_name AS table_schema,
    table_name, name AS column_name, key_position AS ordinal_position
FROM "$columns" WHERE key_position > 0;
