//! StartQueryExecution: checks a request, and works out what it runs and where its result goes.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use owlake_base::{Dialect, Error, ErrorCode, Position};
use owlake_catalog::DEFAULT_DATABASE;
use owlake_engine::SessionOptions;
use owlake_storage::Location;
use owlake_syntax::ddl::Command;
use owlake_syntax::{Statement, parse, split_statements};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{QUERY_LENGTHS, TOKEN_LENGTHS, prepared, require_catalog, workgroups};
use crate::server::Server;
use crate::server::queries::{Job, Kind, Layout, Preparation, Record};
use crate::server::wire::{Fault, Input, Reply};

const MAX_PARAMETER_CHARACTERS: usize = 1024;
const DEFAULT_REUSE_MINUTES: i64 = 60;
const MAX_REUSE_MINUTES: i64 = 10_080;

pub(super) async fn start(server: &Arc<Server>, mut input: Input, user: String) -> Reply {
    let mut context: Input = input.or_default("QueryExecutionContext")?;
    let mut record = Record {
        id: Uuid::new_v4().to_string(),
        workgroup: workgroups::name_in(&mut input)?,
        sql: input.text("QueryString", QUERY_LENGTHS)?,
        database: context.optional_text("Database", 0..=255)?,
        catalog: context.optional_text("Catalog", 1..=256)?,
        token: input.optional_text("ClientRequestToken", TOKEN_LENGTHS)?,
        reuse_configuration: input.optional("ResultReuseConfiguration")?,
        submitted_at: Utc::now(),
        ..Record::default()
    };
    record.catalog.as_deref().map_or(Ok(()), require_catalog)?;
    let parameters: Vec<String> = input.or_default("ExecutionParameters")?;
    if parameters.iter().any(|text| text.chars().count() > MAX_PARAMETER_CHARACTERS) {
        return Err(Fault::invalid(format!("A parameter may have at most {MAX_PARAMETER_CHARACTERS} characters")));
    }
    let requested = workgroups::output_location(input.or_default("ResultConfiguration")?)?;
    let workgroup = workgroups::find(server.catalog(), &record.workgroup).await?;
    let (folder, is_managed) = result_folder(server, &workgroup, requested)?;

    let sql = only_statement(&record.sql)?.to_owned();
    let (kind, preparation) = classify(server, &record.workgroup, &sql).await?;
    let prepared = if let Some(Preparation::Execute { sql, .. }) = &preparation { sql } else { "" };
    let request = json!([record.workgroup, record.sql, record.database, folder, parameters, prepared, user]);
    record.digest = hex::encode(Sha256::digest(request.to_string()));
    let output = kind.layout.location(&folder, &record.id);
    // awswrangler puts the name in backticks.
    let database = record.database.as_deref().map(|name| name.trim_matches('`')).filter(|name| !name.is_empty());
    let session = SessionOptions {
        database: database.unwrap_or(DEFAULT_DATABASE).to_owned(),
        new_table_folder: (kind.layout == Layout::NewTable && !is_managed).then(|| output.folder()),
        user,
        query_group: Some(record.workgroup.clone()),
        max_bytes_scanned: workgroup["Configuration"][workgroups::CUTOFF].as_u64(),
        ..SessionOptions::default()
    };
    let reuse_within = reuse_age(record.reuse_configuration.as_ref())?.filter(|_| kind.is_select());
    (record.kind, record.output, record.is_managed) = (kind, Some(output), is_managed);
    let id = server.submit(record, Job { sql, parameters, session, reuse_within, preparation }).await?;
    Ok(json!({"QueryExecutionId": id}))
}

/// Says too whether the results are managed.
fn result_folder(server: &Server, workgroup: &Value, requested: Option<Location>) -> Result<(Location, bool), Fault> {
    if workgroup["State"] == "DISABLED" {
        let name = workgroup["Name"].as_str().unwrap_or_default();
        return Err(Fault::invalid(format!("WorkGroup {name} is disabled.")));
    }
    let settings = &workgroup["Configuration"];
    let own = settings["ResultConfiguration"]["OutputLocation"].as_str().map(Location::parse).transpose()?;
    let is_managed = settings["ManagedQueryResultsConfiguration"]["Enabled"] == true;
    let is_enforced = settings["EnforceWorkGroupConfiguration"] == true && (own.is_some() || is_managed);
    match requested.filter(|_| !is_enforced).or(own).map(|folder| folder.folder()) {
        Some(folder) => Ok(server.engine.storage().metered().check(&folder).map(|()| (folder, false))?),
        None if is_managed => Ok((server.queries.managed_folder()?, true)),
        None => Err(Fault::invalid(
            "No output location provided. Give ResultConfiguration.OutputLocation, or use a workgroup that has one \
             or has managed results.",
        )),
    }
}

/// With what comes before it, so that errors have the client's lines and columns.
fn only_statement(sql: &str) -> Result<&str, Fault> {
    match split_statements(sql, Dialect::Athena)[..] {
        [only] => Ok(&sql[..only.text.as_ptr().addr() - sql.as_ptr().addr() + only.text.len()]),
        [] => Err(malformed("The query has no statement")),
        _ => Err(malformed("Only one sql statement is allowed")),
    }
}

async fn classify(server: &Server, workgroup: &str, sql: &str) -> Result<(Kind, Option<Preparation>), Fault> {
    let statement = match parse(sql, Dialect::Athena) {
        Err(error) if error.code == ErrorCode::SyntaxError => return Err(malformed(syntax_message(&error))),
        Ok(Statement::Command(Command::Use(_))) => {
            return Err(malformed("USE has no effect on later queries. Give QueryExecutionContext.Database"));
        }
        // Any other failure is the query's, and comes when it runs.
        parsed => parsed.ok(),
    };
    let kind = Kind::of(statement.as_ref());
    let saved = async |name: &str| prepared::text_of(server.catalog(), workgroup, name).await;
    Ok(match statement {
        Some(Statement::Prepare { name, sql }) => (kind, Some(Preparation::Prepare { name, sql })),
        Some(Statement::Deallocate { name }) => {
            (kind, saved(&name).await?.map(|sql| Preparation::Deallocate { name, sql }))
        }
        Some(Statement::Execute { name, .. }) => match saved(&name).await? {
            Some(sql) => {
                (Kind::of(parse(&sql, Dialect::Athena).ok().as_ref()), Some(Preparation::Execute { name, sql }))
            }
            None => (kind, None),
        },
        _ => (kind, None),
    })
}

/// In Trino's words, from which Superset takes the place.
pub(super) fn syntax_message(Error { message, position, hint, .. }: &Error) -> String {
    let place = position.map(|Position { line, column }| format!("line {line}:{column}: ")).unwrap_or_default();
    let hint = hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
    match message.strip_prefix("Expected ").and_then(|rest| rest.split_once(", found ")) {
        Some((expected, found)) => {
            let found = found.replace("the end of the statement", "<EOF>");
            format!("{place}mismatched input '{found}'. Expecting: {expected}{hint}")
        }
        None => format!("{place}{message}{hint}"),
    }
}

pub(super) fn malformed(message: impl Into<String>) -> Fault {
    Fault::with_code("MALFORMED_QUERY", message)
}

fn reuse_age(configuration: Option<&Value>) -> Result<Option<TimeDelta>, Fault> {
    let by_age = configuration.map(|it| &it["ResultReuseByAgeConfiguration"]).filter(|it| it["Enabled"] == true);
    match by_age.map(|by_age| by_age.get("MaxAgeInMinutes").map_or(Some(DEFAULT_REUSE_MINUTES), Value::as_i64)) {
        None => Ok(None),
        Some(Some(minutes @ 0..=MAX_REUSE_MINUTES)) => Ok(Some(TimeDelta::minutes(minutes))),
        Some(_) => Err(Fault::invalid(format!("MaxAgeInMinutes must be from 0 to {MAX_REUSE_MINUTES}"))),
    }
}
