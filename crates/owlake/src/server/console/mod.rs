//! The web console: its files, which are part of the binary, and the calls that its page makes. Those calls are
//! internal to the page.

mod run;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use owlake_base::Dialect;
use owlake_engine::{Mode, SessionOptions};
use serde::Deserialize;

pub(super) use self::run::Runs;
use super::Server;
use super::http::signed_body;
use super::wire::{Fault, FaultKind, Service, respond};

/// The editor writes its styles into the page.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = files![
    "index.html", "console.css", "icon.svg", "advice.js", "api.js", "catalog.js", "chart.js", "dom.js", "editor.js",
    "format.js", "grid.js", "history.js", "main.js", "plan.js", "query.js", "reports.js", "signature.js", "spend.js",
    "vendor/codemirror.js",
];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Run {
        sql: String,
        dialect: Dialect,
        database: String,
        #[serde(default)]
        estimate: bool,
    },
    Cancel {
        run: String,
    },
    Show(View),
}

/// What the page's panels show. The SQL is ours, so it may stay out of the history.
#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum View {
    User,
    Columns,
    RedshiftColumns,
    History,
    Spend,
    Limits,
    Reports,
    Functions,
}

impl View {
    fn query(self) -> (&'static str, Dialect) {
        let sql = match self {
            Self::User => "SELECT current_user AS name",
            Self::Columns => {
                "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns
                 WHERE table_schema <> 'information_schema' ORDER BY 1, 2, ordinal_position"
            }
            Self::RedshiftColumns => {
                let sql = "SELECT schema_name, table_name, column_name, data_type FROM svv_all_columns ORDER BY 1, 2, ordinal_position";
                return (sql, Dialect::Redshift);
            }
            Self::History => "SELECT * FROM system.queries ORDER BY started_at DESC LIMIT 500",
            Self::Spend => "SELECT * FROM system.daily_spend ORDER BY day DESC LIMIT 62",
            Self::Limits => "SHOW USAGE LIMITS",
            Self::Reports => "SELECT * FROM system.reports",
            Self::Functions => "SHOW FUNCTIONS",
        };
        (sql, Dialect::Athena)
    }
}

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/console", get(Redirect::temporary("/console/")))
        .route("/console/", get(|| file(Path("index.html".to_owned()))))
        .route("/console/call", post(call))
        .route("/console/{*name}", get(file))
}

/// They hold nothing of the user's, so anyone may have them.
async fn file(Path(name): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(own, _)| *own == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, *text).into_response()
}

async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    match answer(server, request).await {
        Ok(body) => {
            ([(CONTENT_TYPE, "application/x-ndjson"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response()
        }
        Err(fault) => respond(Service::Athena, "", Err(fault)),
    }
}

async fn answer(server: Arc<Server>, request: Request) -> Result<Body, Fault> {
    let (head, body) = request.into_parts();
    server.guard.refuse_other_sites(&head)?;
    let (body, user) = signed_body(&server, &head, body).await?;
    let call = serde_json::from_slice(&body)
        .map_err(|cause| Fault::new(FaultKind::Malformed, format!("{:.200}", cause.to_string())))?;
    let options = SessionOptions { user, ..SessionOptions::default() };
    match call {
        Call::Cancel { run } => {
            server.console.cancel(&run);
            Ok(Body::empty())
        }
        _ if server.queries.is_draining() => Err(Fault::new(FaultKind::Overloaded, "The server is stopping")),
        Call::Run { sql, dialect, database, estimate } => {
            let mode = if estimate { Mode::DryRun } else { Mode::WithPlans };
            Ok(run::start(
                server,
                sql,
                SessionOptions { dialect, database, mode, query_group: Some("console".to_owned()), ..options },
            ))
        }
        Call::Show(view) => {
            let (sql, dialect) = view.query();
            Ok(run::start(server, sql.to_owned(), SessionOptions { dialect, mode: Mode::Unrecorded, ..options }))
        }
    }
}
