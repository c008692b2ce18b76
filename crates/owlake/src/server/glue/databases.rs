use chrono::Utc;
use owlake_catalog::{Catalog, Database, existing_database};
use owlake_engine::is_system_database;
use serde_json::json;

use super::shapes::{describe_database as describe, read_database};
use super::{PAGE_SIZE, name};
use crate::server::wire::{Fault, Input, Paging, Reply, done};

pub(super) async fn create(catalog: &dyn Catalog, mut input: Input) -> Reply {
    catalog.create_database(read(input.required("DatabaseInput")?)?).await?;
    done()
}

pub(super) async fn get(catalog: &dyn Catalog, mut input: Input) -> Reply {
    Ok(json!({"Database": describe(existing_database(catalog, &name(&mut input, "Name")?).await?)}))
}

pub(super) async fn list(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let all = catalog.databases().await?.into_iter().map(|database| (database.name.clone(), database));
    Ok(Paging::read(&mut input, "databases", PAGE_SIZE)?.select(all).reply("DatabaseList", describe))
}

pub(super) async fn update(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let (name, new) = (name(&mut input, "Name")?, read(input.required("DatabaseInput")?)?);
    loop {
        let old = existing_database(catalog, &name).await?;
        if catalog.replace_database(&old, Database { created_at: old.created_at, ..new.clone() }).await? {
            return done();
        }
    }
}

pub(super) async fn delete(catalog: &dyn Catalog, mut input: Input) -> Reply {
    catalog.drop_database(&name(&mut input, "Name")?, true).await?;
    done()
}

fn read(input: Input) -> Result<Database, Fault> {
    input.refuse(&["TargetDatabase", "FederatedDatabase"])?;
    let database = read_database(input)?;
    if is_system_database(&database.name) || database.name.contains(char::is_control) {
        return Err(Fault::invalid(format!("A database cannot be named {:?}", database.name)));
    }
    Ok(Database { created_at: Utc::now(), ..database })
}
