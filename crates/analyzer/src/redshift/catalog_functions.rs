//! Functions that look into `pg_catalog`. Each is an expression in which `"$1"` is its first argument.

use owlake_base::Result;
use owlake_functions::{Typed, redshift};
use owlake_syntax::ast::Expr as Sql;
use owlake_syntax::redshift::parse_expression;

use crate::expressions::Expressions;
use crate::scope::{Environment, Field};

/// Names that share a definition have spaces between them.
const DEFINITIONS: &[(&str, &str)] = &[
    ("col_description", r#"(SELECT max(description) FROM pg_description WHERE objoid = "$1" AND objsubid = "$2")"#),
    ("current_user_id", "(SELECT max(usesysid) FROM pg_user WHERE usename = current_user)"),
    ("format_encoding", r#"CASE "$1" WHEN 0 THEN 'none' END"#),
    // No privilege can be taken away.
    (
        "has_database_privilege has_schema_privilege has_table_privilege pg_function_is_visible pg_type_is_visible",
        "true",
    ),
    ("obj_description", r#"(SELECT max(description) FROM pg_description WHERE objoid = "$1" AND objsubid = 0)"#),
    ("pg_encoding_to_char", "'UTF8'"),
    ("pg_get_constraintdef", r#"(SELECT max(consrc) FROM pg_constraint WHERE oid = "$1")"#),
    ("pg_get_expr", r#""$1"::varchar"#),
    ("pg_database_size", r#"(SELECT nvl(sum(bytes), 0) FROM "$relations" WHERE NOT is_external)"#),
    ("pg_get_function_arguments pg_get_function_result", "NULL::varchar"),
    (
        "pg_get_indexdef",
        r#"(SELECT max('CREATE UNIQUE INDEX ' || name || '_pkey ON ' || name || ' USING btree (' || primary_key || ')') FROM "$relations" WHERE oid + 1 = "$1")"#,
    ),
    ("pg_get_ruledef pg_get_triggerdef shobj_description pg_tablespace_location", "NULL::varchar"),
    ("pg_get_userbyid", r#"(SELECT max(usename) FROM pg_user WHERE usesysid = "$1")"#),
    (
        "pg_get_viewdef",
        r#"(SELECT max(definition) FROM "$relations" WHERE "$1"::varchar IN (oid::varchar, name, schema_name || '.' || name))"#,
    ),
    (
        "pg_table_is_visible",
        r#"(SELECT bool_or(is_visible) FROM (SELECT oid, is_visible FROM "$relations" UNION ALL SELECT oid + 1, is_visible FROM "$relations" WHERE primary_key IS NOT NULL) WHERE oid = "$1")"#,
    ),
    (
        "pg_relation_size pg_table_size pg_total_relation_size",
        r#"(SELECT max(bytes) FROM "$relations" WHERE oid = "$1")"#,
    ),
    (
        "pg_size_pretty",
        r#"CASE WHEN "$1" < 10240 THEN "$1" || ' bytes' WHEN "$1" < 10485760 THEN "$1" / 1024 || ' kB' ELSE "$1" / 1048576 || ' MB' END"#,
    ),
];

impl Expressions<'_> {
    pub(super) fn catalog_function(&self, name: &str, arguments: &[&Sql]) -> Result<Option<Typed>> {
        // The catalog's lists are text, and all of them are empty.
        if let ("array_to_string", [list, _]) = (name, arguments)
            && let list = self.analyze(list)?
            && redshift::is_text(&list.ty)
        {
            return self.expand(r#"replace("$1", '{}', '')"#, vec![list]).map(Some);
        }
        let found = DEFINITIONS.iter().find(|(names, _)| names.split(' ').any(|known| known == name));
        found.map(|(_, definition)| self.expand(definition, self.analyze_all(arguments.iter().copied())?)).transpose()
    }

    /// A name cast to `regclass` gives the relation's OID, and an OID gives its name. The same goes for `regtype`.
    pub(super) fn cast_to_catalog_name(&self, value: &Typed, type_name: &str) -> Result<Option<Typed>> {
        let definition = match (type_name, redshift::is_text(&value.ty)) {
            ("regclass", true) => {
                r#"(SELECT max(oid) FROM "$relations" WHERE lower(replace("$1", '"', '')) IN (CASE WHEN is_visible THEN name END, schema_name || '.' || name))"#
            }
            ("regclass", false) => {
                r#"(SELECT max(CASE WHEN is_visible THEN name ELSE schema_name || '.' || name END) FROM "$relations" WHERE oid = "$1")"#
            }
            ("regtype", true) => r#"(SELECT max(oid) FROM pg_type WHERE "$1" IN (typname, format_type(oid, -1)))"#,
            ("regtype", false) => r#"format_type("$1", -1)"#,
            _ => return Ok(None),
        };
        self.expand(definition, vec![value.clone()]).map(Some)
    }

    fn expand(&self, definition: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let fields = arguments.into_iter().enumerate().map(|(index, value)| {
            Field::new(
                Some(format!("${}", index + 1)),
                self.steps.column(self.analyzer, &self.environment, "argument", value),
            )
        });
        let mut inside = self.clone();
        inside.environment = Environment::new(crate::SYSTEM_SCHEMA).with_fields(fields.collect());
        inside.analyze(&parse_expression(definition)?).map_err(|error| owlake_base::Error { position: None, ..error })
    }
}
