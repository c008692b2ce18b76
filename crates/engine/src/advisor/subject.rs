//! All that the advisor knows of one table.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use owlake_base::{Column, Dialect, Result, Type};
use owlake_catalog::{QueryRecord, ScanRecord, Table};
use owlake_formats::{LakeTable, Survey};
use owlake_functions::redshift::try_assign_array;
use owlake_functions::render;
use owlake_syntax::parse_query;
use owlake_syntax::redshift::quote_name;

use super::rewrite::Rewrite;
use super::{Finding, SMALL_TABLE_BYTES, Saving};
use crate::statement::Statement;

const SAMPLE_ROWS: usize = 2000;

pub(super) struct Subject<'a> {
    pub table: Arc<Table>,
    pub survey: Survey,
    pub bytes: u64,
    /// Those since it was made, each with its statement.
    pub scans: Vec<(&'a QueryRecord, &'a ScanRecord)>,
    /// Of the data columns that are not nested. A small table has none.
    pub samples: Vec<ColumnSample>,
    pub threads: usize,
    /// Makes names for new tables that are not taken.
    pub suffix: String,
}

pub(super) struct ColumnSample {
    pub column: Column,
    /// Those that are not NULL.
    pub values: usize,
    pub distinct: usize,
    pub longest: usize,
    pub bytes: usize,
    /// For text: the type that every value converts to, and back again unchanged.
    pub true_type: Option<Type>,
}

impl<'a> Subject<'a> {
    pub async fn study(statement: &Statement, table: Arc<Table>, history: &'a [QueryRecord]) -> Result<Self> {
        // A listing is let go of as soon as its table is done.
        let statement = &mut statement.with_new_listing(statement.context.now);
        statement.context.dialect = Dialect::Athena;
        let survey = LakeTable::new(table.clone(), statement.scans.clone())?.survey().await?;
        let (name, bytes) = (table.qualified_name(), survey.files.iter().map(|file| file.bytes).sum());
        let taken = statement.session.engine.catalog.table_names(&table.database).await?;
        let samples = if bytes < SMALL_TABLE_BYTES { Vec::new() } else { sample(statement, &table).await? };
        let scans = history.iter().flat_map(|query| query.scans.iter().map(move |scan| (query, scan)));
        let is_free = |suffix: &String| {
            ["tuned", "before"].iter().all(|it| !taken.contains(&format!("{}_{it}{suffix}", table.name)))
        };
        Ok(Self {
            scans: scans.filter(|(_, scan)| scan.table == name && scan.location == table.storage.location).collect(),
            samples,
            suffix: [String::new()]
                .into_iter()
                .chain((2..).map(|number| format!("_{number}")))
                .find(is_free)
                .unwrap_or_default(),
            threads: statement.session.engine.threads(),
            table,
            survey,
            bytes,
        })
    }

    pub fn is_small(&self) -> bool {
        self.bytes < SMALL_TABLE_BYTES
    }

    pub fn is_on_s3(&self) -> bool {
        self.table.storage.location.starts_with("s3")
    }

    /// What a run scans: by the history, or else all.
    pub fn bytes_per_run(&self) -> f64 {
        self.mean(|scan| scan.cost.bytes_scanned).unwrap_or(self.bytes as f64)
    }

    pub fn files_per_run(&self) -> f64 {
        self.mean(|scan| scan.cost.files_read).unwrap_or(self.survey.files.len() as f64)
    }

    pub fn mean(&self, figure: impl Fn(&ScanRecord) -> u64) -> Option<f64> {
        let sum: u64 = self.scans.iter().map(|(_, scan)| figure(scan)).sum();
        (!self.scans.is_empty()).then(|| sum as f64 / self.scans.len() as f64)
    }

    pub fn finding(&self, kind: &'static str, evidence: String, saving: Saving, rewrite: &Rewrite) -> Finding {
        let (table, runs) = (self.table.qualified_name(), self.scans.len().max(1));
        Finding { table, kind, evidence, saving, runs, dialect: Dialect::Athena, fix: rewrite.sql(self) }
    }
}

async fn sample(statement: &Statement, table: &Table) -> Result<Vec<ColumnSample>> {
    let plain = table.storage.columns.iter().filter(|column| column.ty().is_ok_and(|ty| !ty.is_nested()));
    let names = plain.map(|column| quote_name(&column.name)).join(", ");
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let sql =
        format!("SELECT {names} FROM {}.{} LIMIT {SAMPLE_ROWS}", quote_name(&table.database), quote_name(&table.name));
    let query = statement
        .plan(&*parse_query(&sql, owlake_base::Position { line: 1, column: 1 }, Dialect::Athena)?, &[])
        .await?;
    let batches: Vec<_> = statement.execute(&query)?.try_collect().await?;
    let rows = arrow::compute::concat_batches(&query.plan.schema(), &batches)?;
    let describe = |(column, values): (Column, &arrow::array::ArrayRef)| {
        let rendered = render(values, &column.ty)?;
        let texts = rendered.iter().flatten().collect_vec();
        let is_really = |ty: &Type| {
            let converted =
                try_assign_array(values, &column.ty, ty, false).and_then(|converted| render(&converted, ty));
            let is_same = |(back, text): (Option<&str>, Option<&str>)| {
                back == text || back.and_then(|it| it.strip_suffix(".000")).is_some_and(|it| Some(it) == text)
            };
            converted.is_ok_and(|back| back.iter().zip(&rendered).all(is_same))
        };
        let is_text = matches!(column.ty, Type::Varchar(_)) && !texts.is_empty();
        Ok(ColumnSample {
            values: texts.len(),
            distinct: texts.iter().collect::<HashSet<_>>().len(),
            longest: texts.iter().map(|text| text.len()).max().unwrap_or(0),
            bytes: texts.iter().map(|text| text.len()).sum(),
            true_type: [Type::Date, Type::Timestamp(3)].into_iter().filter(|_| is_text).find(is_really),
            column,
        })
    };
    query.columns.into_iter().zip(rows.columns()).map(describe).collect()
}
