//! Keeps a local table's files few and sorted: as rows arrive, and on VACUUM.

use itertools::Itertools;
use owlake_analyzer::Source;
use owlake_base::Result;
use owlake_catalog::{LocalFile, LocalTable, QualifiedName};
use owlake_syntax::ddl::TableName;
use owlake_syntax::redshift::ROW_ID;

use super::names::{ClaimedTable, GIVEN_ROWS, Relation};
use super::own_query;
use crate::statement::Statement;
use crate::warehouse::{FILE_ROWS, Intent, RowHook};

/// This many files of about one size become one, so a row is written again only a few times however it arrives.
const MERGED_FILES: u64 = 8;

impl Statement {
    /// Adds the rows of `files` to the table as new files, which leaves it to the caller to take the old ones out.
    /// `added` is the SQL for a last column that the files lack, if there is one.
    pub(super) async fn rewrite(
        &self,
        claimed: &mut ClaimedTable,
        files: &[LocalFile],
        added: &str,
        hook: Option<RowHook>,
    ) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let columns = claimed.table.columns[..claimed.table.columns.len() - usize::from(!added.is_empty())].to_vec();
        let source = self.local_source(&claimed.name, &LocalTable { columns, ..LocalTable::default() }, files).await?;
        let query = own_query(&format!("SELECT *{added}, \"{ROW_ID}\" FROM \"{GIVEN_ROWS}\""))?;
        let analyzed = self.given(source).analyze(&query, &[]).await?.0;
        // People expect a small table's rows back in the order in which they came.
        let keeps_order = files.iter().map(|file| file.rows).sum::<u64>() < FILE_ROWS / MERGED_FILES;
        self.write_local(&claimed.name, &mut claimed.table, analyzed, keeps_order, hook).await.map(drop)
    }

    /// The same statement, in which a query of our own can read `source`.
    pub(super) fn given(&self, source: Source) -> Self {
        Self { given_rows: Some(source), ..self.with_new_listing(self.context.now) }
    }

    pub(super) async fn merge_small_files(&self, claimed: &mut ClaimedTable) -> Result<()> {
        let tier =
            |file: &LocalFile| (file.rows < FILE_ROWS / MERGED_FILES).then(|| file.rows.max(1).ilog(MERGED_FILES));
        while !claimed.is_outdated
            && let Some((crowded, _)) = claimed
                .table
                .files
                .iter()
                .filter_map(tier)
                .counts()
                .into_iter()
                .find(|(_, count)| *count as u64 >= MERGED_FILES)
        {
            let files = claimed.table.files.extract_if(.., |file| tier(file) == Some(crowded)).collect_vec();
            let count_before = claimed.table.files.len();
            self.rewrite(claimed, &files, "", None).await?;
            if claimed.table.files.len() - count_before >= files.len() {
                break;
            }
        }
        Ok(())
    }

    /// Deleted rows take no space, so what is left to do is to sort across files, and to merge those that are not full.
    pub(super) async fn vacuum(&self, table: Option<&TableName>) -> Result<()> {
        self.require_no_transaction("VACUUM")?;
        let names = self.local_tables(table).await?;
        self.work.lock(&names).await?;
        for name in names {
            let mut claimed = self.claim_stored(&name, Intent::Change).await?;
            let is_sorted = !claimed.table.sort_key.is_empty();
            let files = claimed.table.files.extract_if(.., |file| is_sorted || file.rows < FILE_ROWS).collect_vec();
            if files.len() > 1 {
                self.rewrite(&mut claimed, &files, "", None).await?;
                self.put_table(claimed);
            }
        }
        let engine = &self.session.engine;
        engine.warehouse.sweep(engine.catalog.as_ref(), true).await
    }

    /// Every write leaves its files' row counts and bounds, which is all that the planner uses.
    pub(super) async fn analyze_table(&self, table: Option<&TableName>) -> Result<()> {
        self.local_tables(table).await.map(drop)
    }

    pub(super) async fn lock_tables(&self, tables: &[TableName]) -> Result<()> {
        let mut names = Vec::new();
        for table in tables {
            names.extend(self.local_tables(Some(table)).await?);
        }
        self.work.lock(&names).await
    }

    /// The one that is named, or all.
    async fn local_tables(&self, table: Option<&TableName>) -> Result<Vec<QualifiedName>> {
        let Some(table) = table else {
            return Ok(self
                .work
                .objects()
                .await?
                .into_iter()
                .filter(|(_, it)| it.table().is_some())
                .map(|(name, _)| name)
                .collect());
        };
        match self.relation(table).await? {
            (name, Relation::Local(object)) if object.table().is_some() => Ok(vec![name]),
            (name, _) => {
                Err(owlake_base::error!(UnsupportedTableType, "'{name}' is not a local table").at(table.position))
            }
        }
    }
}
