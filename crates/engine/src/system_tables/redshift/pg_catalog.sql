-- PostgreSQL's catalog, as far as clients read it. As in Redshift, it has no external tables.
-- A primary key is an index whose OID follows its table's.

CREATE VIEW pg_namespace AS
SELECT oid, name AS nspname, owner_id AS nspowner, NULL::varchar AS nspacl FROM "$schemas"
UNION ALL SELECT 11, 'pg_catalog', current_user_id(), NULL
UNION ALL SELECT 12, 'information_schema', current_user_id(), NULL;

CREATE VIEW pg_class AS
SELECT oid, name AS relname, schema_oid AS relnamespace, 0 AS reltype, owner_id AS relowner, 0 AS relam,
    0 AS reltablespace, nvl(row_count, 0)::real AS reltuples, primary_key IS NOT NULL AS relhasindex,
    CASE WHEN definition IS NULL THEN 'r' ELSE 'v' END AS relkind, column_count::smallint AS relnatts,
    0::smallint AS relchecks, 0::smallint AS reltriggers, false AS relhasoids, primary_key IS NOT NULL AS relhaspkey,
    false AS relhasrules, false AS relhassubclass, NULL::varchar AS relacl,
    CASE WHEN distribution_key IS NULL THEN 0 ELSE 1 END AS reldiststyle, false AS relhastriggers, 0 AS reloftype,
    0 AS reltoastrelid, NULL::varchar AS reloptions, CASE WHEN schema_name LIKE 'pg^_temp%' ESCAPE '^' THEN 't' ELSE 'p' END AS relpersistence
FROM "$relations" WHERE NOT is_external
UNION ALL
SELECT oid + 1, name || '_pkey', schema_oid, 0, owner_id, 0, 0, 0::real, false, 'i', 0::smallint, 0::smallint, 0::smallint,
    false, false, false, false, NULL, 0, false, 0, 0, NULL, 'p'
FROM "$relations" WHERE primary_key IS NOT NULL;

CREATE VIEW pg_attribute AS
SELECT relation_oid AS attrelid, name AS attname, type_oid AS atttypid, -1 AS attstattarget, type_size::smallint AS attlen,
    number::smallint AS attnum, 0 AS attndims, type_modifier AS atttypmod, 'p' AS attstorage, is_not_null AS attnotnull,
    default_value IS NOT NULL AS atthasdef, false AS attisdropped, is_distribution_key AS attisdistkey,
    sort_position AS attsortkeyord, 0 AS attencodingtype, 0 AS attcollation
FROM "$columns" WHERE external_type IS NULL
UNION ALL
SELECT relation_oid + 1, name, type_oid, -1, type_size::smallint, key_position::smallint, 0, type_modifier, 'p', false, false,
    false, false, 0, 0, 0
FROM "$columns" WHERE key_position > 0;

CREATE VIEW pg_attrdef AS
SELECT relation_oid AS adrelid, number::smallint AS adnum, default_value AS adbin, default_value AS adsrc
FROM "$columns" WHERE default_value IS NOT NULL;

CREATE VIEW pg_type AS
SELECT oid, name AS typname, 11::bigint AS typnamespace, size::smallint AS typlen, 'b' AS typtype, ',' AS typdelim,
    0::bigint AS typrelid, 0::bigint AS typelem, 0::bigint AS typarray, false AS typnotnull, 0::bigint AS typbasetype,
    -1 AS typtypmod, NULL::varchar AS typdefault, 0 AS typcollation
FROM "$types";

CREATE VIEW pg_index AS
SELECT oid + 1 AS indexrelid, oid AS indrelid, true AS indisunique, true AS indisprimary, false AS indisclustered,
    true AS indisvalid, true AS indimmediate, NULL::varchar AS indpred
FROM "$relations" WHERE primary_key IS NOT NULL;

CREATE VIEW pg_constraint AS
SELECT oid + 1 AS oid, name || '_pkey' AS conname, schema_oid AS connamespace, 'p' AS contype, false AS condeferrable,
    false AS condeferred, oid AS conrelid, 0::bigint AS confrelid, oid + 1 AS conindid,
    'PRIMARY KEY (' || primary_key || ')' AS consrc
FROM "$relations" WHERE primary_key IS NOT NULL;

CREATE VIEW pg_description AS
SELECT oid AS objoid, 1259::bigint AS classoid, 0 AS objsubid, comment AS description
FROM "$relations" WHERE comment IS NOT NULL
UNION ALL SELECT relation_oid, 1259, number, comment FROM "$columns" WHERE comment IS NOT NULL;

CREATE VIEW pg_user AS
SELECT name AS usename, id AS usesysid, false AS usecreatedb, is_superuser AS usesuper, false AS usecatupd,
    '********' AS passwd, NULL::timestamp AS valuntil, NULL::varchar AS useconfig
FROM "$users";

CREATE VIEW pg_roles AS
SELECT id::bigint AS oid, name AS rolname, is_superuser AS rolsuper, true AS rolinherit, false AS rolcreaterole,
    false AS rolcreatedb, true AS rolcanlogin, -1 AS rolconnlimit, NULL::timestamp AS rolvaliduntil,
    false AS rolreplication
FROM "$users";

CREATE VIEW pg_auth_members AS
SELECT 0::bigint AS roleid, 0::bigint AS member WHERE false;

CREATE VIEW pg_inherits AS
SELECT 0::bigint AS inhrelid, 0::bigint AS inhparent, 0 AS inhseqno WHERE false;

CREATE VIEW pg_database AS
SELECT 1::bigint AS oid, current_database() AS datname, current_user_id() AS datdba, 6 AS encoding, 'C' AS datcollate,
    'C' AS datctype, false AS datistemplate, true AS datallowconn, NULL::varchar AS datacl, 1663 AS dattablespace;

CREATE VIEW pg_tablespace AS
SELECT 1663::bigint AS oid, 'pg_default' AS spcname;

CREATE VIEW pg_collation AS
SELECT 0::bigint AS oid, '' AS collname WHERE false;

CREATE VIEW pg_am AS
SELECT 0::bigint AS oid, 'btree' AS amname;

CREATE VIEW pg_proc AS
SELECT 0::bigint AS oid, '' AS proname, 0::bigint AS pronamespace, false AS proisagg, false AS proiswindow,
    0::bigint AS prorettype WHERE false;

CREATE VIEW pg_tables AS
SELECT schema_name AS schemaname, name AS tablename, owner AS tableowner, NULL::varchar AS tablespace,
    primary_key IS NOT NULL AS hasindexes, false AS hasrules, false AS hastriggers
FROM "$relations" WHERE NOT is_external AND definition IS NULL;

CREATE VIEW pg_views AS
SELECT schema_name AS schemaname, name AS viewname, owner AS viewowner, definition
FROM "$relations" WHERE NOT is_external AND definition IS NOT NULL;

CREATE VIEW pg_settings AS
SELECT name, setting FROM "$settings";
