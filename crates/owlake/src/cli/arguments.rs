//! Flags, and the `OWLAKE_` variables that stand in for them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use clap::builder::{FalseyValueParser, RangedU64ValueParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use itertools::Itertools;
use owlake_base::Dialect;
use owlake_catalog::DEFAULT_DATABASE;
use owlake_engine::{
    AlertDestinations, CacheSettings, Caps, Location, MetastoreAddress, Mode, Prices, Rule, SessionOptions, Settings,
};
use owlake_syntax::ddl::{quote_name, quote_string};
use strum::VariantNames;

use super::Failure;
use super::serve::{ServeArguments, config};
use super::worker::{ClusterArguments, WorkerArguments};
use crate::output::Format;

const MAX_THREADS: u64 = 1024;
const MIN_MEMORY_LIMIT: ByteSize = ByteSize::mib(1);

/// SQL on files in S3 or on disk, with Athena's answers
#[derive(Parser)]
#[command(name = "owlake", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub subcommand: Subcommand,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Run statements from an argument, a file or a pipe, or open a shell
    Sql(SqlArguments),
    /// Serve Athena's and Glue's APIs and Redshift's PostgreSQL port, and run scheduled refreshes
    Serve(ServeArguments),
    /// Run parts of queries for an `owlake sql` or `owlake serve` that has --workers
    Worker(WorkerArguments),
    /// Work out a folder's table, and print its DDL or register it
    Crawl(CrawlArguments),
    /// Find what makes tables and queries dear, with the SQL that fixes it
    Advise {
        /// Without one, every table
        #[arg(value_name = "[DB.]TABLE")]
        table: Option<String>,
    },
    /// Show what earlier queries have left for later ones, or clear it
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
    /// Make a small lake on disk and query it; needs no network
    Demo,
}

#[derive(clap::Subcommand)]
pub enum CacheAction {
    /// Remove all cached bytes and saved state; tables and history stay
    Clear,
}

#[derive(Args)]
pub struct SqlArguments {
    /// Statements, separated by semicolons
    #[arg(allow_hyphen_values = true, value_parser = statements, conflicts_with = "file")]
    pub sql: Option<String>,
    /// Read the statements from a file
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// The database of unqualified names; in Redshift's dialect, a schema to search first
    #[arg(short, long, env = "OWLAKE_DATABASE", default_value = DEFAULT_DATABASE)]
    database: String,
    /// The SQL to speak: athena or redshift
    #[arg(long, env = "OWLAKE_DIALECT", default_value_t)]
    dialect: Dialect,
    /// How to print results
    #[arg(long, env = "OWLAKE_FORMAT", value_enum, default_value_t)]
    pub format: Format,
    /// Read nothing that an earlier query left behind
    #[arg(long, env = "OWLAKE_NO_CACHE", value_parser = FalseyValueParser::new())]
    no_cache: bool,
    /// Append a JSON line of figures for each statement to this file
    #[arg(long, env = "OWLAKE_STATS", value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// The time that now() and current_date give, such as 2026-01-31T14:05:00Z
    #[arg(long, env = "OWLAKE_NOW", value_name = "TIME")]
    now: Option<DateTime<Utc>>,
    /// Estimate each statement's bytes, requests and dollars, and run none
    #[arg(long)]
    dry_run: bool,
    /// The query group, which can choose a queue
    #[arg(long, env = "OWLAKE_QUERY_GROUP", value_name = "NAME")]
    query_group: Option<String>,
}

#[derive(Args)]
pub struct CrawlArguments {
    /// A folder on S3 or on disk
    location: String,
    /// Create this table, or add new columns and partitions to it
    #[arg(long, value_name = "[DB.]TABLE")]
    table: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArguments {
    /// The folder for the catalog, history and caches [default: owlake in the platform's data folder]
    #[arg(long, global = true, env = "OWLAKE_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// Take databases and tables from glue, glue:CATALOG_ID or a Hive metastore at thrift://HOST:PORT
    #[arg(long, global = true, env = "OWLAKE_METASTORE", value_name = "ADDRESS")]
    metastore: Option<MetastoreAddress>,
    /// Share the catalog, history and ledger in the database at postgres://USER:PASSWORD@HOST:PORT/NAME
    #[arg(long, global = true, env = "OWLAKE_CATALOG_URL", hide_env_values = true, value_name = "URL")]
    catalog_url: Option<String>,
    /// Memory for running queries, such as 512MiB [default: 70% of the machine's]
    #[arg(long, global = true, env = "OWLAKE_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<u64>,
    /// Threads for running queries [default: one for each core]
    #[arg(long, global = true, env = "OWLAKE_THREADS", value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_THREADS))]
    threads: Option<usize>,
    /// Disk space for cached bytes of S3 files; 0 keeps none
    #[arg(long, global = true, env = "OWLAKE_CACHE_SIZE", value_name = "SIZE", value_parser = size)]
    #[arg(default_value = "1GiB")]
    cache_size: u64,
    /// Space for saved state: partial aggregates and remembered listings; 0 keeps none
    #[arg(long, global = true, env = "OWLAKE_STATE_SIZE", value_name = "SIZE", value_parser = size)]
    #[arg(default_value = "1GiB")]
    state_size: u64,
    /// Keep saved state in this S3 folder, for runners whose disk does not last
    #[arg(long, global = true, env = "OWLAKE_STATE_LOCATION", value_name = "S3_FOLDER", value_parser = s3_folder)]
    state_location: Option<Location>,
    /// Optimizer rules to switch off, separated by commas
    #[arg(long, global = true, env = "OWLAKE_DISABLE_RULES", value_name = "RULES", value_parser = rules)]
    disable_rules: Option<RuleList>,
    /// What Athena charges for a terabyte scanned
    #[arg(long, global = true, env = "OWLAKE_ATHENA_PRICE", value_name = "DOLLARS", value_parser = price)]
    #[arg(default_value_t = Prices::DEFAULT.athena_terabyte)]
    athena_price: f64,
    /// What the store charges for 1,000 LIST or PUT requests
    #[arg(long, global = true, env = "OWLAKE_TIER1_PRICE", value_name = "DOLLARS", value_parser = price)]
    #[arg(default_value_t = Prices::DEFAULT.thousand_tier1_requests)]
    tier1_price: f64,
    /// What the store charges for 1,000 GET requests
    #[arg(long, global = true, env = "OWLAKE_TIER2_PRICE", value_name = "DOLLARS", value_parser = price)]
    #[arg(default_value_t = Prices::DEFAULT.thousand_tier2_requests)]
    tier2_price: f64,
    #[command(flatten)]
    limits: LimitArguments,
    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitArguments {
    /// Stop a statement before it scans more than this of external files, such as 10GiB
    #[arg(long, global = true, env = "OWLAKE_MAX_BYTES_SCANNED", value_name = "SIZE", value_parser = size)]
    max_bytes_scanned: Option<u64>,
    /// Stop a statement before it makes more S3 requests than this
    #[arg(long, global = true, env = "OWLAKE_MAX_REQUESTS", value_name = "N")]
    max_requests: Option<u64>,
    /// Stop a statement before its requests cost more than this
    #[arg(long, global = true, env = "OWLAKE_MAX_DOLLARS", value_name = "DOLLARS", value_parser = price)]
    max_dollars: Option<f64>,
    /// Stop a statement that runs for longer than this
    #[arg(long, global = true, env = "OWLAKE_MAX_SECONDS", value_name = "SECONDS", value_parser = seconds)]
    max_seconds: Option<f64>,
    /// POST the alerts of usage limits to this URL, as JSON
    #[arg(long, global = true, env = "OWLAKE_ALERT_WEBHOOK", hide_env_values = true, value_name = "URL", value_parser = webhook)]
    alert_webhook: Option<String>,
    /// Publish them to this SNS topic
    #[arg(long, global = true, env = "OWLAKE_ALERT_TOPIC", value_name = "ARN", value_parser = topic)]
    alert_topic: Option<String>,
    /// Count them as the CloudWatch metric UsageLimitBreaches in this namespace
    #[arg(long, global = true, env = "OWLAKE_ALERT_NAMESPACE", value_name = "NAME")]
    alert_namespace: Option<String>,
}

/// Under its own name, clap takes a `Vec` for one value and not for a repeated flag.
type RuleList = Vec<Rule>;

impl Arguments {
    /// From the flags, then the variables, and then a server's file. Bad usage ends the process.
    pub(super) fn read() -> Result<Self, Failure> {
        let mut command = Self::command();
        let matches = command.get_matches_mut();
        let arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        match (&arguments.subcommand, command.find_subcommand("serve"), matches.subcommand()) {
            (Subcommand::Serve(ServeArguments { config: Some(file), .. }), Some(serve), Some((_, given))) => {
                Ok(Self::parse_from(std::env::args_os().chain(config::flags(file, serve, given)?)))
            }
            _ => Ok(arguments),
        }
    }
}

impl CrawlArguments {
    pub fn statement(&self) -> String {
        format!("CRAWL {}{}", quote_string(&self.location), table_clause("INTO", self.table.as_deref()))
    }
}

pub fn table_clause(keyword: &str, table: Option<&str>) -> String {
    table.map(|name| format!(" {keyword} {}", name.splitn(2, '.').map(quote_name).join("."))).unwrap_or_default()
}

impl SqlArguments {
    pub fn session_options(&self) -> SessionOptions {
        SessionOptions {
            database: self.database.clone(),
            dialect: self.dialect,
            now: self.now,
            no_cache: self.no_cache,
            query_group: self.query_group.clone(),
            mode: if self.dry_run { Mode::DryRun } else { Mode::Plain },
            ..Default::default()
        }
    }
}

impl EngineArguments {
    pub fn settings(self) -> Result<Settings, Failure> {
        let no_home = || Failure::Usage("this account has no data folder, so give --home".to_owned());
        let home = self.home.or_else(default_home).ok_or_else(no_home)?;
        Ok(Settings {
            cache: CacheSettings {
                folder: home.join("cache"),
                bytes_limit: self.cache_size,
                state_limit: self.state_size,
                state_location: self.state_location,
            },
            home,
            // Parsed here, since clap would print a bad one with its password.
            catalog_url: (self.catalog_url.map(|url| url.parse()).transpose())
                .map_err(|cause| Failure::Usage(format!("--catalog-url is not valid: {cause}")))?,
            metastore: self.metastore,
            allowed_paths: None,
            memory_limit: self.memory_limit,
            threads: self.threads.and_then(NonZeroUsize::new),
            prices: Prices {
                athena_terabyte: self.athena_price,
                thousand_tier1_requests: self.tier1_price,
                thousand_tier2_requests: self.tier2_price,
            },
            cluster: self.cluster.settings(),
            caps: Caps {
                bytes_scanned: self.limits.max_bytes_scanned,
                requests: self.limits.max_requests,
                dollars: self.limits.max_dollars,
                seconds: self.limits.max_seconds,
            },
            alert_destinations: AlertDestinations {
                webhook: self.limits.alert_webhook,
                topic: self.limits.alert_topic,
                namespace: self.limits.alert_namespace,
            },
            disabled_rules: self.disable_rules.unwrap_or_default(),
        })
    }
}

pub fn default_home() -> Option<PathBuf> {
    Some(dirs::data_dir()?.join("owlake"))
}

/// SQL may open with a `--` comment, but a mistyped flag must not pass for one.
fn statements(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') { Err("there is no such option") } else { Ok(text.to_owned()) }
}

fn memory_limit(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= MIN_MEMORY_LIMIT => Ok(size.as_u64()),
        _ => Err(format!("expected a size of at least {MIN_MEMORY_LIMIT}, such as 512MiB or 4GiB")),
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    text.parse::<ByteSize>().map(|size| size.as_u64()).map_err(|_| "expected a size, such as 512MiB or 4GiB, or 0")
}

fn s3_folder(text: &str) -> Result<Location, &'static str> {
    let location = Location::parse(text).ok().filter(|location| location.bucket().is_some());
    location.ok_or("expected a folder on S3, such as s3://bucket/owlake-state/")
}

fn rules(text: &str) -> Result<RuleList, String> {
    let unknown = |name| format!("there is no rule '{name}'; the rules are {}", Rule::VARIANTS.join(", "));
    text.split_terminator(',').map(|name| name.trim().parse().map_err(|_| unknown(name))).collect()
}

fn price(text: &str) -> Result<f64, &'static str> {
    let is_price = |dollars: &f64| dollars.is_finite() && dollars.is_sign_positive();
    text.parse().ok().filter(is_price).ok_or("expected a number of dollars, such as 0.005")
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    price(text).ok().filter(|seconds| *seconds > 0.0).ok_or("expected a number of seconds above 0")
}

fn webhook(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<axum::http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.map(|_| text.to_owned()).ok_or("expected an http:// or https:// URL")
}

fn topic(text: &str) -> Result<String, &'static str> {
    match text.split(':').collect_vec()[..] {
        ["arn", _, "sns", _, _, _] => Ok(text.to_owned()),
        _ => Err("expected a topic's ARN, such as arn:aws:sns:us-east-1:123456789012:alerts"),
    }
}
