//! What Tab offers. It goes by neighbouring words, since half a statement does not parse.

use std::collections::HashSet;

use itertools::Itertools;
use owlake_base::Result;
use owlake_catalog::Catalog;
use owlake_functions::function_names;
use owlake_syntax::KEYWORDS;

const BEFORE_DATABASES: [&str; 3] = ["use", "database", "schema"];
const BEFORE_TABLES: [&str; 6] = ["from", "join", "table", "view", "describe", "partitions"];

/// Where the word at the cursor starts, and what it may become.
pub async fn complete(catalog: &dyn Catalog, database: &str, text: &str, cursor: usize) -> (usize, Vec<String>) {
    let before = text[..cursor].trim_end_matches(is_name_character);
    let typed = &text[before.len()..cursor];
    // A catalog that can't be read offers nothing here; the statement itself will say why.
    let names = candidates(catalog, database, text, before, typed).await.unwrap_or_default();
    let prefix = typed.to_lowercase();
    let matches = names.into_iter().filter(|name| name.to_lowercase().starts_with(&prefix));
    (before.len(), matches.map(quoted_if_needed).sorted().dedup().collect())
}

async fn candidates(
    catalog: &dyn Catalog,
    database: &str,
    text: &str,
    before: &str,
    typed: &str,
) -> Result<Vec<String>> {
    let databases: Vec<String> = catalog.databases().await?.into_iter().map(|database| database.name).collect();
    let previous = words(before).next_back().unwrap_or_default();
    if before.ends_with('.') && databases.contains(&previous) {
        return catalog.table_names(&previous).await;
    }
    if before.ends_with('.') {
        return columns_in_reach(catalog, database, &databases, text).await;
    }
    if BEFORE_DATABASES.contains(&previous.as_str()) {
        return Ok(databases);
    }
    let mut names = catalog.table_names(database).await?;
    if !BEFORE_TABLES.contains(&previous.as_str()) {
        names.extend(columns_in_reach(catalog, database, &databases, text).await?);
        // With nothing typed, hundreds of built-in words would bury the user's own.
        if !typed.is_empty() {
            let is_upper_case = typed.starts_with(char::is_uppercase);
            names.extend(
                KEYWORDS.iter().map(|word| if is_upper_case { word.to_uppercase() } else { word.to_lowercase() }),
            );
            names.extend(function_names().into_iter().map(|name| name.to_string()));
        }
    }
    names.extend(databases);
    Ok(names)
}

/// The columns of every table that the text names, before or after the cursor.
async fn columns_in_reach(
    catalog: &dyn Catalog,
    current: &str,
    databases: &[String],
    text: &str,
) -> Result<Vec<String>> {
    let mentioned: HashSet<String> = words(text).collect();
    let mut names = Vec::new();
    for database in databases.iter().filter(|database| *database == current || mentioned.contains(*database)) {
        for name in catalog.table_names(database).await?.iter().filter(|name| mentioned.contains(*name)) {
            let Some(table) = catalog.table(database, name).await? else { continue };
            names.extend(table.storage.columns.iter().chain(&table.partition_keys).map(|column| column.name.clone()));
            names.extend(table.view.iter().flat_map(|view| &view.columns).map(|column| column.name.clone()));
        }
    }
    Ok(names)
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = String> {
    text.split(|letter| !is_name_character(letter)).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn is_name_character(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn quoted_if_needed(name: String) -> String {
    if name.chars().all(is_name_character) && !name.starts_with(char::is_numeric) {
        return name;
    }
    format!("\"{}\"", crate::output::printable(&name).replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use owlake_catalog::{Database, HiveColumn, Metastore, StoredCatalog, Table};

    use super::*;

    /// Completes at the `|` in `text`.
    async fn offers(text: &str) -> Vec<String> {
        let home = tempfile::tempdir().unwrap();
        let catalog = StoredCatalog::open(home.path()).unwrap();
        catalog.create_database(Database { name: "shop".into(), ..Database::default() }).await.unwrap();
        for (database, name, column) in [("default", "visits", "visitor id"), ("shop", "orders", "order_total")] {
            let mut table = Table { database: database.into(), name: name.into(), ..Table::default() };
            table.storage.columns =
                vec![HiveColumn { name: column.into(), hive_type: "int".into(), ..HiveColumn::default() }];
            catalog.create_table(table).await.unwrap();
        }
        complete(&catalog, "default", &text.replace('|', ""), text.find('|').unwrap()).await.1
    }

    #[tokio::test]
    async fn keywords_follow_the_case_typed() {
        assert_eq!(offers("SELE|").await, ["SELECT"]);
        assert_eq!(offers("sele|").await, ["select"]);
    }

    #[tokio::test]
    async fn offers_functions() {
        assert_eq!(offers("SELECT row_numb|").await, ["row_number"]);
    }

    #[tokio::test]
    async fn offers_only_what_fits_the_place() {
        assert_eq!(offers("USE |").await, ["default", "shop"]);
        assert_eq!(offers("SELECT * FROM v|").await, ["visits"]);
        assert_eq!(offers("SELECT * FROM shop.|").await, ["orders"]);
    }

    #[tokio::test]
    async fn offers_the_columns_of_tables_named_anywhere() {
        assert_eq!(offers("SELECT o.| FROM shop.orders o").await, ["order_total"]);
        assert_eq!(offers("SELECT 1 FROM visits WHERE visito|").await, ["\"visitor id\""]);
        assert!(offers("SELECT order_t|").await.is_empty());
    }
}
