//! What a statement may ask of its session, and PostgreSQL's numbers and names for our types.

use std::collections::BTreeMap;

use itertools::Itertools;
use owlake_base::{Result, Type, bail};

use super::render;
use crate::Typed;
use crate::kernel::{List, Lists, Output, scalar};
use crate::table::{Function, kernel, rewrite};

/// What Redshift's system functions give.
#[derive(Debug, Clone, Default)]
pub struct SessionFacts {
    pub process_id: i32,
    pub last_query_id: Option<i64>,
    pub last_copy_id: Option<i64>,
    pub last_copy_rows: u64,
    pub last_unload_rows: u64,
    /// Those on the search path that exist.
    pub schemas: Vec<String>,
    pub settings: BTreeMap<&'static str, String>,
}

/// Tools tell Redshift from PostgreSQL by the word in this.
const VERSION: &str = concat!("PostgreSQL 8.0.2, Redshift dialect, owlake ", env!("CARGO_PKG_VERSION"));

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.array_to_string",
        "Joins the elements that are not NULL.",
        &[kernel("(array(T), varchar) -> varchar", |call| {
            let (lists, separators) = (Lists::of(&call.array(0)?)?, call.column::<&str>(1)?);
            let Type::Array(element) = &call.argument_types()[0] else {
                bail!(GenericInternalError, "No array to join")
            };
            let texts = render(&lists.values, element)?;
            call.map(|row| {
                Ok(texts
                    .slice(lists.range(row).start, lists.range(row).len())
                    .iter()
                    .flatten()
                    .join(separators.get(row)))
            })
        })],
    ),
    Function::new(
        "rs.current_database",
        "The database's name, `dev`.",
        &[rewrite("() -> varchar", |_, _, ty| constant("dev", ty))],
    ),
    Function::new(
        "rs.current_schema",
        "The first schema on the search path.",
        &[rewrite("() -> varchar", |context, _, ty| constant(context.session.schemas.first().map(String::as_str), ty))],
    ),
    Function::new(
        "rs.current_schemas",
        "The schemas on the search path.",
        &[rewrite("(boolean) -> array(varchar)", |context, _, ty| {
            constant(List(context.session.schemas.iter().map(String::as_str)), ty)
        })],
    ),
    Function::new(
        "rs.current_setting",
        "The value of a setting, whose name is a constant.",
        &[rewrite("(varchar) -> varchar", |context, given, ty| {
            let name = given[0].as_constant().and_then(|name| name.try_as_str().flatten()).unwrap_or_default();
            match context.session.settings.get(name.to_lowercase().as_str()) {
                Some(value) => constant(value.as_str(), ty),
                None => bail!(InvalidSessionProperty, "There is no setting '{name:.80}'"),
            }
        })],
    ),
    Function::new(
        "rs.format_type",
        "The name of a type, given its OID and modifier.",
        &[kernel("(bigint, bigint) -> varchar", |call| {
            call.map2(|oid: Option<i64>, modifier: Option<i64>| {
                Ok(oid.map(|oid| format_type(oid, modifier.unwrap_or(-1))))
            })
        })
        .called_on_null()],
    ),
    Function::new(
        "rs.pg_backend_pid",
        "The number of this session.",
        &[rewrite("() -> integer", |context, _, ty| constant(i64::from(context.session.process_id), ty))],
    ),
    Function::new(
        "rs.pg_last_copy_count",
        "The rows that this session's last COPY loaded.",
        &[rewrite("() -> bigint", |context, _, ty| constant(context.session.last_copy_rows.cast_signed(), ty))],
    ),
    Function::new(
        "rs.pg_last_copy_id",
        "The id of this session's last COPY, or -1.",
        &[rewrite("() -> integer", |context, _, ty| constant(context.session.last_copy_id.unwrap_or(-1), ty))],
    ),
    Function::new(
        "rs.pg_last_query_id",
        "The id of this session's last query, or -1. Queries of nothing but system views don't count.",
        &[rewrite("() -> integer", |context, _, ty| constant(context.session.last_query_id.unwrap_or(-1), ty))],
    )
    .also(&["rs.last_user_query_id"]),
    Function::new(
        "rs.pg_last_unload_count",
        "The rows that this session's last UNLOAD wrote.",
        &[rewrite("() -> bigint", |context, _, ty| constant(context.session.last_unload_rows.cast_signed(), ty))],
    ),
    Function::new("rs.version", "The server's version.", &[rewrite("() -> varchar", |_, _, ty| constant(VERSION, ty))]),
];

fn constant(value: impl Output, ty: &Type) -> Result<Typed> {
    Ok(Typed::constant(scalar(value, ty)?, ty.clone()))
}

/// A type as PostgreSQL's catalog and protocol know it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WireType {
    pub oid: u32,
    /// In `pg_type`.
    pub short_name: &'static str,
    pub name: &'static str,
    /// In bytes, or -1 where it varies.
    pub size: i16,
    /// A length, or a precision and a scale; or -1.
    pub modifier: i32,
}

impl WireType {
    #[rustfmt::skip]
    pub const ALL: [Self; 18] = [
        Self::new(16, "bool", "boolean", 1), Self::new(21, "int2", "smallint", 2), Self::new(23, "int4", "integer", 4),
        Self::new(20, "int8", "bigint", 8), Self::new(700, "float4", "real", 4),
        Self::new(701, "float8", "double precision", 8), Self::new(1700, "numeric", "numeric", -1),
        Self::new(1042, "bpchar", "character", -1), Self::new(1043, "varchar", "character varying", -1),
        Self::new(25, "text", "text", -1), Self::new(6551, "varbyte", "binary varying", -1),
        Self::new(1082, "date", "date", 4), Self::new(1083, "time", "time without time zone", 8),
        Self::new(1266, "timetz", "time with time zone", 12),
        Self::new(1114, "timestamp", "timestamp without time zone", 8),
        Self::new(1184, "timestamptz", "timestamp with time zone", 8), Self::new(1186, "interval", "interval", 16),
        Self::new(4000, "super", "super", -1),
    ];

    const fn new(oid: u32, short_name: &'static str, name: &'static str, size: i16) -> Self {
        Self { oid, short_name, name, size, modifier: -1 }
    }
}

pub fn wire_type(ty: &Type) -> WireType {
    let (index, modifier) = match *ty {
        Type::Boolean => (0, None),
        Type::TinyInt | Type::SmallInt => (1, None),
        Type::Integer => (2, None),
        Type::BigInt => (3, None),
        Type::Real => (4, None),
        Type::Double => (5, None),
        Type::Decimal { precision, scale } => (6, Some(u32::from(precision) << 16 | u32::from(scale))),
        Type::Char(length) => (7, Some(length)),
        Type::Varchar(length) => (8, length),
        Type::Unknown | Type::Uuid | Type::IpAddress => (9, None),
        Type::Varbinary | Type::Sketch(_) => (10, None),
        Type::Date => (11, None),
        Type::Time(_) => (12, None),
        Type::TimeWithZone(_) => (13, None),
        Type::Timestamp(_) => (14, None),
        Type::TimestampWithZone(_) => (15, None),
        Type::IntervalYearToMonth | Type::IntervalDayToSecond => (16, None),
        Type::Json | Type::Array(_) | Type::Map(..) | Type::Row(_) => (17, None),
    };
    WireType {
        modifier: modifier.map_or(-1, |modifier| modifier.cast_signed().saturating_add(4)),
        ..WireType::ALL[index]
    }
}

/// Such as `character varying(20)`.
pub fn type_name(ty: &Type) -> String {
    let WireType { oid, modifier, .. } = wire_type(ty);
    format_type(oid.into(), modifier.into())
}

fn format_type(oid: i64, modifier: i64) -> String {
    let name = WireType::ALL.iter().find(|ty| i64::from(ty.oid) == oid).map_or("-", |ty| ty.name);
    match modifier.saturating_sub(4) {
        ..0 => name.to_owned(),
        packed if name == "numeric" => format!("{name}({},{})", packed >> 16, packed & 0xffff),
        length => format!("{name}({length})"),
    }
}
