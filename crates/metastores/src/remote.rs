use std::fmt::Debug;

use async_trait::async_trait;
use owlake_base::Result;
use owlake_catalog::{Database, Partition, PartitionFilter, Table};

/// The calls that each kind of metastore has, under its own names for databases. Lists are whole, and in any order.
#[async_trait]
pub(crate) trait Remote: Debug + Send + Sync {
    async fn databases(&self) -> Result<Vec<Database>>;

    async fn database(&self, name: &str) -> Result<Option<Database>>;

    /// Gives `false` if the name is taken.
    async fn create_database(&self, database: &Database) -> Result<bool>;

    async fn update_database(&self, database: &Database) -> Result<()>;

    /// With its tables, and none of their files.
    async fn drop_database(&self, name: &str) -> Result<()>;

    async fn tables(&self, database: &str) -> Result<Vec<Table>>;

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.tables(database).await?.into_iter().map(|table| table.name).collect())
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>>;

    /// Gives `false` if the name is taken.
    async fn create_table(&self, table: &Table) -> Result<bool>;

    /// Gives `false` if the metastore notices that another has changed the table.
    async fn update_table(&self, old: &Table, new: &Table, archives: bool) -> Result<bool>;

    /// Says whether there was one.
    async fn drop_table(&self, database: &str, name: &str) -> Result<bool>;

    /// At least those that pass `filter`.
    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>>;

    async fn partitions_with(&self, table: &Table, values: &[Vec<String>]) -> Result<Vec<Partition>>;

    /// Passes over those that exist.
    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()>;

    async fn update_partition(&self, table: &Table, old: &Partition, new: &Partition) -> Result<()>;

    /// Passes over those that don't exist.
    async fn drop_partitions(&self, table: &Table, values: &[Vec<String>]) -> Result<()>;
}
