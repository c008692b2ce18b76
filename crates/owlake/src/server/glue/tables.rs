use owlake_catalog::{Catalog, existing_database, existing_table};
use serde_json::json;

use super::shapes::{describe_table, read_table};
use super::{batch_reply, indexes, name};
use crate::server::wire::{Fault, FaultKind, Input, Reply, done};

const MAX_BATCH: usize = 100;

pub(super) async fn create(catalog: &dyn Catalog, mut input: Input) -> Reply {
    input.refuse(&["OpenTableFormatInput"])?;
    let mut table = read_table(&name(&mut input, "DatabaseName")?, input.required("TableInput")?, None)?;
    if table.name.contains(|letter: char| letter == '$' || letter.is_control()) {
        return Err(Fault::invalid("A table's name cannot hold a '$' or a control character"));
    }
    for index in input.or_default::<Vec<Input>>("PartitionIndexes")? {
        indexes::add(&mut table, index)?;
    }
    catalog.create_table(table).await?;
    done()
}

pub(super) async fn get(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = existing_table(catalog, &name(&mut input, "DatabaseName")?, &name(&mut input, "Name")?).await?;
    Ok(json!({"Table": describe_table(&table)}))
}

pub(super) async fn update(catalog: &dyn Catalog, mut input: Input) -> Reply {
    input.refuse(&["UpdateOpenTableFormatInput"])?;
    let (database, definition) = (name(&mut input, "DatabaseName")?, input.required::<Input>("TableInput")?);
    let (expected, skips_archive) = (input.optional::<String>("VersionId")?, input.or_default("SkipArchive")?);
    loop {
        let old = existing_table(catalog, &database, &name(&mut definition.clone(), "Name")?).await?;
        if expected.as_ref().is_some_and(|expected| *expected != old.version.to_string()) {
            let message = format!("Table {} has changed, and is at version {}", old.qualified_name(), old.version);
            return Err(Fault::new(FaultKind::Conflict, message));
        }
        let new = read_table(&database, definition.clone(), Some(&old))?;
        indexes::require_keys(&new)?;
        let is_replaced = match skips_archive {
            true => catalog.replace_table(&old, new).await?,
            false => catalog.archive_and_replace_table(&old, new).await?,
        };
        if is_replaced {
            return done();
        }
    }
}

pub(super) async fn delete(catalog: &dyn Catalog, mut input: Input) -> Reply {
    catalog.drop_table(&name(&mut input, "DatabaseName")?, &name(&mut input, "Name")?).await?;
    done()
}

pub(super) async fn delete_batch(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let (database, mut outcomes) = (existing_database(catalog, &name(&mut input, "DatabaseName")?).await?, Vec::new());
    for table in input.list::<String>("TablesToDelete", MAX_BATCH)? {
        let outcome = catalog.drop_table(&database.name, &table.to_lowercase()).await;
        outcomes.push((json!({"TableName": table}), outcome.map_err(Fault::from)));
    }
    batch_reply(outcomes)
}
