//! The SQL that writes a table again in a better shape, and gives the new one the old one's name.

use itertools::Itertools;
use owlake_base::Type;
use owlake_syntax::ddl;
use owlake_syntax::redshift::quote_name;

use super::subject::Subject;

/// A file of this size is quick to open, and still one of many.
const GOOD_FILE_BYTES: u64 = 128 << 20;

/// The result is always compressed Parquet.
#[derive(Default)]
pub(super) struct Rewrite {
    /// Without any, the table's own.
    pub partition_keys: Option<Vec<String>>,
    pub order: Vec<String>,
    /// Whether to spread the rows over enough files of one size for all the threads.
    pub spreads: bool,
    /// New values, as SQL, by their columns' names.
    pub conversions: Vec<(String, String)>,
}

impl Rewrite {
    pub fn sql(&self, subject: &Subject) -> String {
        let Subject { table, suffix, .. } = subject;
        let old_keys = || table.partition_keys.iter().map(|key| key.name.clone()).collect_vec();
        let (keys, names) =
            (self.partition_keys.clone().unwrap_or_else(old_keys), table.columns().map(|it| &it.name).collect_vec());
        let ordered = names.iter().copied().filter(|name| !keys.contains(name)).chain(&keys).collect_vec();
        let value = |name: &&String| match self.conversions.iter().find(|(own, _)| own == *name) {
            Some((_, sql)) => format!("{sql} AS {}", quote_name(name)),
            None => quote_name(name),
        };

        let mut properties = vec!["format = 'PARQUET'".to_owned(), "write_compression = 'ZSTD'".to_owned()];
        properties.extend(
            sibling(&table.storage.location, &format!("tuned{suffix}"))
                .map(|it| format!("external_location = {}", string(&it))),
        );
        let array = |names: &[String]| format!("ARRAY[{}]", names.iter().map(|name| string(name)).join(", "));
        properties.extend((!keys.is_empty()).then(|| format!("partitioned_by = {}", array(&keys))));
        let can_hash = |ty: &Type| ty.is_integer() || matches!(ty, Type::Date | Type::Varchar(_));
        let widest = subject.samples.iter().filter(|it| can_hash(&it.column.ty)).rev().max_by_key(|it| it.distinct);
        if let Some(sample) = widest.filter(|_| self.spreads && keys.is_empty()) {
            let count = (2 * subject.threads as u64).max(subject.bytes.div_ceil(GOOD_FILE_BYTES));
            properties.push(format!(
                "bucketed_by = {}, bucket_count = {count}",
                array(std::slice::from_ref(&sample.column.name))
            ));
        }

        let in_query = |name: &str| format!("{}.{}", quote_name(&table.database), quote_name(name));
        let in_ddl = |name: &str| format!("{}.{}", ddl::quote_name(&table.database), ddl::quote_name(name));
        let (name, tuned, before) =
            (&table.name, format!("{}_tuned{suffix}", table.name), format!("{}_before{suffix}", table.name));
        let order = self.order.iter().map(|name| quote_name(name)).join(", ");
        let order = if order.is_empty() { order } else { format!(" ORDER BY {order}") };
        // A partition key must come last, so a view gives the columns back their order.
        let takeover = match ordered == names {
            true => format!("ALTER TABLE {} RENAME TO {}", in_ddl(&tuned), in_ddl(name)),
            false => format!(
                "CREATE VIEW {} AS SELECT {} FROM {}",
                in_query(name),
                names.iter().map(|it| quote_name(it)).join(", "),
                in_query(&tuned)
            ),
        };
        format!(
            "-- The old files stay, under the table's old definition. Whatever adds files must write to the new table.\n\
             CREATE TABLE {}\nWITH ({})\nAS SELECT {} FROM {}{order};\nALTER TABLE {} RENAME TO {};\n{takeover};",
            in_query(&tuned),
            properties.join(", "),
            ordered.iter().map(value).join(", "),
            in_query(name),
            in_ddl(name),
            in_ddl(&before),
        )
    }
}

/// A folder beside the table's own. A table that has a whole bucket has no such place.
pub(super) fn sibling(location: &str, ending: &str) -> Option<String> {
    let folder = location.trim_end_matches('/');
    folder.trim_start_matches("s3://").contains('/').then(|| format!("{folder}_{ending}/"))
}

pub(super) fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
