//! Writes a definition as the statement that makes it again.

use itertools::Itertools;
use owlake_catalog::{
    Bucketing, HiveColumn, QualifiedName, Report, SortColumn, StorageDescriptor, StoredAs, Table, View,
};
use owlake_syntax::ddl::{DELIMITER_CLAUSES, interval_text, quote_name, quote_string};

pub fn table(table: &Table, is_qualified: bool) -> String {
    let storage = &table.storage;
    let name = quote_name(&if is_qualified { table.qualified_name() } else { table.name.clone() });
    let clauses = [
        list(&format!("CREATE EXTERNAL TABLE {name}"), storage.columns.iter().map(column)),
        comment(table),
        list("PARTITIONED BY ", table.partition_keys.iter().map(column)),
        storage.bucketing.as_ref().map(clustering),
        Some(row_format(storage)),
        Some(string_clause("STORED AS INPUTFORMAT", &storage.input_format)),
        Some(string_clause("OUTPUTFORMAT", &storage.output_format)),
        Some(string_clause("LOCATION", &storage.location)),
        list("TBLPROPERTIES ", table.parameters.iter().filter(|(key, _)| *key != "comment").map(property)),
    ];
    clauses.into_iter().flatten().join("\n")
}

/// In Redshift's dialect, under the name that it has there.
pub fn external_table(name: &QualifiedName, table: &Table) -> String {
    use owlake_syntax::redshift::{quote_name, quote_string};
    let storage = &table.storage;
    let column = |column: &HiveColumn| format!("{} {}", quote_name(&column.name), column.hive_type);
    let property = |(key, value): (&String, &String)| format!("{}={}", quote_string(key), quote_string(value));
    let name = name.database.split('.').chain([name.name.as_str()]).map(quote_name).join(".");
    let clauses = [
        list(&format!("CREATE EXTERNAL TABLE {name} "), storage.columns.iter().map(column)),
        list("PARTITIONED BY ", table.partition_keys.iter().map(column)),
        Some(format!("ROW FORMAT SERDE {}", quote_string(&storage.serde))),
        list("WITH SERDEPROPERTIES ", storage.serde_parameters.iter().map(property)),
        Some(format!("STORED AS INPUTFORMAT {}", quote_string(&storage.input_format))),
        Some(format!("OUTPUTFORMAT {}", quote_string(&storage.output_format))),
        Some(format!("LOCATION {}", quote_string(&storage.location))),
        list("TABLE PROPERTIES ", table.parameters.iter().map(property)),
    ];
    clauses.into_iter().flatten().join("\n") + ";"
}

pub fn view(table: &Table, view: &View) -> String {
    let names = view.columns.iter().map(|column| query_name(&column.name));
    let kind = if view.materialization.is_some() { "MATERIALIZED VIEW" } else { "VIEW" };
    let clauses = [
        Some(format!("CREATE {kind} {}.{}", query_name(&table.database), query_name(&table.name))),
        view.has_column_list.then(|| format!("({})", names.format(", "))),
        comment(table),
        table.demands_incremental_refresh().then(|| "WITH (refresh = 'incremental')".to_owned()),
        Some(format!("AS\n{}", view.sql)),
    ];
    clauses.into_iter().flatten().join(" ")
}

pub fn report(report: &Report) -> String {
    let name = |name: &QualifiedName| format!("{}.{}", query_name(&name.database), query_name(&name.name));
    let clauses = [
        Some(format!("CREATE REPORT {}", name(&report.name))),
        Some(format!("FROM {}", report.views.iter().map(name).join(", "))),
        Some(format!("TO {}", quote_string(&report.destination))),
        report.interval_seconds.map(|seconds| format!("REFRESH EVERY {}", interval_text(seconds))),
    ];
    clauses.into_iter().flatten().join("\n")
}

fn row_format(storage: &StorageDescriptor) -> String {
    let parameters = &storage.serde_parameters;
    let delimiters = DELIMITER_CLAUSES
        .iter()
        .filter_map(|(clause, key)| Some(format!("\n  {clause} {}", quote_string(parameters.get(*key)?))))
        .collect_vec();
    let is_delimited = storage.serde == StoredAs::TextFile.serde()
        && !delimiters.is_empty()
        && delimiters.len() == parameters.len()
        && parameters.get("line.delim").is_none_or(|delimiter| delimiter == "\n");
    if is_delimited {
        return format!("ROW FORMAT DELIMITED{}", delimiters.concat());
    }
    let properties = list("\nWITH SERDEPROPERTIES ", parameters.iter().map(property));
    string_clause("ROW FORMAT SERDE", &storage.serde) + &properties.unwrap_or_default()
}

fn clustering(bucketing: &Bucketing) -> String {
    let sort_column = |column: &SortColumn| quote_name(&column.name) + if column.ascending { " ASC" } else { " DESC" };
    let clauses = [
        list("CLUSTERED BY ", bucketing.columns.iter().map(|name| quote_name(name))),
        list("SORTED BY ", bucketing.sorted_by.iter().map(sort_column)),
        Some(format!("INTO {} BUCKETS", bucketing.bucket_count)),
    ];
    clauses.into_iter().flatten().join("\n")
}

fn column(column: &HiveColumn) -> String {
    let comment = column.comment.as_ref().map(|comment| format!(" COMMENT {}", quote_string(comment)));
    format!("{} {}{}", quote_name(&column.name), column.hive_type, comment.unwrap_or_default())
}

fn comment(table: &Table) -> Option<String> {
    table.parameters.get("comment").map(|comment| format!("COMMENT {}", quote_string(comment)))
}

fn property((key, value): (&String, &String)) -> String {
    format!("{}={}", quote_string(key), quote_string(value))
}

fn string_clause(keywords: &str, value: &str) -> String {
    format!("{keywords}\n  {}", quote_string(value))
}

/// An item a line, in parentheses; or nothing, when there is no item.
fn list(opening: &str, mut items: impl Iterator<Item = String>) -> Option<String> {
    let items = items.join(",\n  ");
    (!items.is_empty()).then(|| format!("{opening}(\n  {items})"))
}

/// Athena takes a view's statement in the queries' syntax, where double quotes make a name.
fn query_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
