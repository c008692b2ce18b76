//! Tables that other tools register, whose folders are not simply their rows.

use owlake_base::{Result, bail, error};

use crate::Table;

/// Each with the words that give it away in a property or a Java class's name.
const FORMATS: [(&str, &[&str]); 4] = [
    ("an Iceberg", &["iceberg"]),
    ("a Delta Lake", &["delta"]),
    ("a Hudi", &["hudi", "hoodie"]),
    ("a Paimon", &["paimon"]),
];
const TELLING_PROPERTIES: [&str; 4] = ["table_type", "spark.sql.sources.provider", "storage_handler", "classification"];
/// Spark registers this folder for a table whose real one is among its properties.
const SPARK_PLACEHOLDER: &str = "__PLACEHOLDER__";

impl Table {
    /// Fails unless its rows are those of the files in its folders.
    pub fn require_plain_files(&self) -> Result<()> {
        let name = self.qualified_name();
        if let Some(format) = self.table_format() {
            let hint = "Its folder also holds old and uncommitted files, so reading them all would give wrong rows.";
            return Err(
                error!(NotSupported, "'{name}' is {format} table, which is not supported").with_hint(hint.to_owned())
            );
        }
        if self.view.is_none() && self.is_of_type("VIRTUAL_VIEW") {
            bail!(NotSupported, "'{name}' is a view that owlake can't run from here, such as one in Hive's dialect");
        }
        if self.is_of_type("GOVERNED") || (self.is_under_lake_formation() && self.storage.location.is_empty()) {
            bail!(NotSupported, "'{name}' is governed by Lake Formation, which alone knows its files");
        }
        if let Some(handler) = self.property("storage_handler") {
            bail!(NotSupported, "'{name}' is kept by {handler}, which is not supported");
        }
        if self.storage.location.contains(SPARK_PLACEHOLDER) {
            bail!(NotSupported, "'{name}' is registered in a form that only Spark reads");
        }
        Ok(())
    }

    /// Glue says so of a table whose folder is registered there, and of a link to another account's table.
    pub fn is_under_lake_formation(&self) -> bool {
        self.extras.get("IsRegisteredWithLakeFormation").is_some_and(|json| json == "true")
            || self.extras.contains_key("TargetTable")
    }

    fn table_format(&self) -> Option<&'static str> {
        let classes = [&self.storage.input_format, &self.storage.serde].map(String::as_str);
        let signs = TELLING_PROPERTIES.iter().filter_map(|name| self.property(name)).chain(classes);
        let text = signs.collect::<Vec<_>>().join(".").to_lowercase();
        let named = FORMATS.iter().find(|(_, words)| text.split('.').any(|part| words.contains(&part)));
        let is_transactional = self.property("transactional").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        named.map(|(format, _)| *format).or(is_transactional.then_some("a Hive ACID"))
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn is_of_type(&self, table_type: &str) -> bool {
        self.extras.get("TableType").is_some_and(|json| json.trim_matches('"') == table_type)
    }
}
