//! How Athena and Trino keep a view in a metastore: its SQL and its columns as JSON, in Base64, in a comment.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use owlake_analyzer::parse_type;
use owlake_base::Column;
use owlake_catalog::View;
use owlake_syntax::ddl::CATALOG_NAME;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::glue::Fault;

pub(crate) const EXPANDED_TEXT: &str = "/* Presto View */";
const OPENING: &str = "/* Presto View:";
const CLOSING: &str = "*/";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    original_sql: String,
    catalog: Option<String>,
    schema: Option<String>,
    columns: Vec<ViewColumn>,
}

#[derive(Serialize, Deserialize)]
struct ViewColumn {
    name: String,
    #[serde(rename = "type")]
    ty: String,
}

pub(crate) fn encode(view: &View) -> String {
    let column = |Column { name, ty }: &Column| ViewColumn { name: name.clone(), ty: ty.to_string() };
    let definition = Definition {
        original_sql: view.sql.clone(),
        catalog: Some(CATALOG_NAME.to_owned()),
        schema: Some(view.database.clone()),
        columns: view.columns.iter().map(column).collect(),
    };
    format!("{OPENING} {} {CLOSING}", BASE64_STANDARD.encode(json!(definition).to_string()))
}

/// `None` for another engine's view, such as Hive's, which is kept and can't be queried.
pub(crate) fn decode(text: &str, database: &str) -> Result<Option<View>, Fault> {
    let Some(encoded) = text.trim().strip_prefix(OPENING) else { return Ok(None) };
    let invalid = |cause: String| Fault::invalid(format!("ViewOriginalText is not a Presto view: {cause:.200}"));
    let json =
        BASE64_STANDARD.decode(encoded.trim_end_matches(CLOSING).trim()).map_err(|it| invalid(it.to_string()))?;
    let definition: Definition = serde_json::from_slice(&json).map_err(|cause| invalid(cause.to_string()))?;
    let column = |ViewColumn { name, ty }| match parse_type(&ty) {
        Ok(ty) => Ok(Column { name: name.to_lowercase(), ty }),
        Err(cause) => Err(invalid(format!("column '{name}' has no Trino type. {}", cause.message))),
    };
    Ok(Some(View {
        sql: definition.original_sql,
        database: definition.schema.map_or_else(|| database.to_owned(), |schema| schema.to_lowercase()),
        columns: definition.columns.into_iter().map(column).collect::<Result<_, _>>()?,
        has_column_list: false,
        materialization: None,
    }))
}
