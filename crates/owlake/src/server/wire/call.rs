//! Tells JSON 1.1, REST-JSON and the Query protocol's forms apart, and gives all of them one shape.

use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use itertools::{EitherOrBoth, Itertools};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::{Fault, FaultKind, Input};

pub(super) const TARGET: &str = "x-amz-target";
const REDSHIFT_VERSION: &str = "2012-12-01";

/// Each path with its operations, by method. A name in braces is the member that the segment gives.
#[rustfmt::skip]
const ATHENA_PATHS: &[(&str, &[(&str, &str)])] = &[
    ("query-executions", &[("POST", "StartQueryExecution"), ("GET", "ListQueryExecutions")]),
    ("query-executions/{QueryExecutionId}", &[("GET", "GetQueryExecution")]),
    ("query-executions/{QueryExecutionId}/results", &[("GET", "GetQueryResults")]),
    ("query-executions/{QueryExecutionId}/runtime-statistics", &[("GET", "GetQueryRuntimeStatistics")]),
    ("query-executions/{QueryExecutionId}/stop", &[("POST", "StopQueryExecution")]),
    ("batch-get-query-executions", &[("POST", "BatchGetQueryExecution")]),
    ("workgroups", &[("POST", "CreateWorkGroup"), ("GET", "ListWorkGroups")]),
    ("workgroups/{WorkGroup}", &[("GET", "GetWorkGroup"), ("PATCH", "UpdateWorkGroup"), ("DELETE", "DeleteWorkGroup")]),
    ("workgroups/{WorkGroup}/prepared-statements",
        &[("POST", "CreatePreparedStatement"), ("GET", "ListPreparedStatements")]),
    ("workgroups/{WorkGroup}/prepared-statements/{StatementName}",
        &[("GET", "GetPreparedStatement"), ("PATCH", "UpdatePreparedStatement"), ("DELETE", "DeletePreparedStatement")]),
    ("workgroups/{WorkGroup}/batch-get-prepared-statements", &[("POST", "BatchGetPreparedStatement")]),
    ("named-queries", &[("POST", "CreateNamedQuery"), ("GET", "ListNamedQueries")]),
    ("named-queries/{NamedQueryId}",
        &[("GET", "GetNamedQuery"), ("PATCH", "UpdateNamedQuery"), ("DELETE", "DeleteNamedQuery")]),
    ("batch-get-named-queries", &[("POST", "BatchGetNamedQuery")]),
    ("data-catalogs", &[("GET", "ListDataCatalogs")]),
    ("data-catalogs/{Name}", &[("GET", "GetDataCatalog")]),
    ("data-catalogs/{CatalogName}/databases", &[("GET", "ListDatabases")]),
    ("data-catalogs/{CatalogName}/databases/{DatabaseName}", &[("GET", "GetDatabase")]),
    ("data-catalogs/{CatalogName}/databases/{DatabaseName}/tables", &[("GET", "ListTableMetadata")]),
    ("data-catalogs/{CatalogName}/databases/{DatabaseName}/tables/{TableName}", &[("GET", "GetTableMetadata")]),
    ("engine-versions", &[("GET", "ListEngineVersions")]),
    ("tags/{ResourceARN}", &[("GET", "ListTagsForResource"), ("POST", "TagResource"), ("DELETE", "UntagResource")]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Athena,
    Glue,
    Sts,
    Redshift,
}

pub struct Call {
    pub service: Service,
    pub operation: String,
    pub input: Input,
}

impl Service {
    pub fn speaks_xml(self) -> bool {
        matches!(self, Self::Sts | Self::Redshift)
    }

    /// Only its body tells a call to Redshift from one to STS.
    pub fn of(head: &Parts) -> Self {
        match header(head, TARGET) {
            Some(target) if target.starts_with("AWSGlue.") => Self::Glue,
            None if header(head, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.contains("x-www-form")) => Self::Sts,
            _ => Self::Athena,
        }
    }
}

impl Call {
    pub fn read(head: &Parts, body: &[u8]) -> Result<Self, Fault> {
        let mut service = Service::of(head);
        let (operation, members) = match header(head, TARGET) {
            Some(target) => match target.split_once('.') {
                Some(("AmazonAthena" | "AWSGlue", operation)) => (operation.to_owned(), json_members(body)?),
                _ => return Err(Fault::unknown_operation(target)),
            },
            None if service == Service::Sts => {
                let fields: Map<_, _> =
                    form_urlencoded::parse(body).map(|(name, text)| (name.into_owned(), text.into())).collect();
                if fields.get("Version").is_some_and(|version| version == REDSHIFT_VERSION) {
                    service = Service::Redshift;
                }
                (fields.get("Action").and_then(Value::as_str).unwrap_or_default().to_owned(), fields)
            }
            None => rest(head, body)?,
        };
        Ok(Self { service, operation, input: Input::from(members) })
    }
}

pub(super) fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn rest(head: &Parts, body: &[u8]) -> Result<(String, Map<String, Value>), Fault> {
    let path = head.uri.path();
    let route = ATHENA_PATHS.iter().find_map(|(pattern, operations)| {
        let (_, operation) = operations.iter().find(|(method, _)| *method == head.method)?;
        Some((*operation, labels(pattern, path.strip_prefix('/')?)?))
    });
    let (operation, labels) = route.ok_or_else(|| Fault::unknown_operation(&format!("{} {path}", head.method)))?;
    let mut members = json_members(body)?;
    for (name, texts) in form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_group_map() {
        // A query string does not say its members' types.
        let value = match name.as_ref() {
            "TagKeys" | "AttributesToGet" => texts.into(),
            "MaxResults" | "RecursiveDeleteOption" => texts[0].parse().unwrap_or_else(|_| texts[0].clone().into()),
            _ => texts[0].clone().into(),
        };
        members.insert(name.into_owned(), value);
    }
    members.extend(labels);
    Ok((operation.to_owned(), members))
}

/// `None` if the path is not of this pattern.
fn labels(pattern: &str, path: &str) -> Option<Vec<(String, Value)>> {
    let mut labels = Vec::new();
    for pair in pattern.split('/').zip_longest(path.split('/')) {
        let EitherOrBoth::Both(expected, segment) = pair else { return None };
        match expected.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => labels.push((name.to_owned(), percent_decode_str(segment).decode_utf8_lossy().into())),
            None if expected == segment => {}
            None => return None,
        }
    }
    Some(labels)
}

fn json_members(body: &[u8]) -> Result<Map<String, Value>, Fault> {
    if body.is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_slice(body)
        .map_err(|cause| Fault::new(FaultKind::Malformed, format!("The body is not a JSON object: {cause}")))
}
