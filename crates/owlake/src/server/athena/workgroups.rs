//! Workgroups, which say where results go and own saved statements and history.

use chrono::Utc;
use owlake_catalog::{Catalog, DocumentKey};
use owlake_storage::Location;
use serde_json::{Map, Value, json};

use super::{DESCRIPTION_LENGTHS, ENGINE_VERSION, PAGE_SIZE, engine_version, named_queries, prepared, tags};
use crate::server::documents;
use crate::server::wire::{Fault, Input, Paging, Reply, done, epoch_seconds};

const KIND: &str = "workgroup";
pub(super) const CUTOFF: &str = "BytesScannedCutoffPerQuery";
const MIN_CUTOFF: u64 = 10_000_000;
const PRIMARY: &str = "primary";

pub async fn create_primary(catalog: &dyn Catalog) -> owlake_base::Result<()> {
    if catalog.document(&key(PRIMARY)).await?.is_none() {
        let mut primary = new_workgroup(PRIMARY);
        primary["Configuration"]["EnforceWorkGroupConfiguration"] = json!(false);
        catalog.swap_document(&key(PRIMARY), None, Some(primary)).await?;
    }
    Ok(())
}

pub(super) async fn create(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let name = input.text("Name", 1..=128)?;
    if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter)) {
        return Err(Fault::invalid("A workgroup's name may have only letters, digits, '.', '_' and '-'"));
    }
    let mut workgroup = new_workgroup(&name);
    workgroup["Description"] = json!(input.optional_text("Description", DESCRIPTION_LENGTHS)?.unwrap_or_default());
    apply(&mut workgroup["Configuration"], input.or_default("Configuration")?);
    let (workgroup, tags) = (checked(workgroup)?, tags::read(&mut input)?);
    if !catalog.swap_document(&key(&name), None, Some(workgroup)).await? {
        return Err(Fault::invalid(format!("WorkGroup {name} is already created")));
    }
    tags::add_to(catalog, &name, tags).await
}

pub(super) async fn get(catalog: &dyn Catalog, mut input: Input) -> Reply {
    Ok(json!({"WorkGroup": find(catalog, &input.required::<String>("WorkGroup")?).await?}))
}

pub(super) async fn list(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let page = documents::page(catalog, KIND, "", Paging::read(&mut input, KIND, PAGE_SIZE)?).await?;
    Ok(page.reply("WorkGroups", |mut workgroup| {
        workgroup["EngineVersion"] = workgroup["Configuration"].take()["EngineVersion"].take();
        workgroup
    }))
}

pub(super) async fn update(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let (name, mut changes) = (input.required::<String>("WorkGroup")?, Map::new());
    let state = input.optional::<String>("State")?;
    if state.as_deref().is_some_and(|state| !["ENABLED", "DISABLED"].contains(&state)) {
        return Err(Fault::invalid("State must be ENABLED or DISABLED"));
    }
    changes.insert("State".to_owned(), json!(state));
    changes.insert("Description".to_owned(), json!(input.optional_text("Description", DESCRIPTION_LENGTHS)?));
    changes.insert("ConfigurationUpdates".to_owned(), Value::Object(input.or_default("ConfigurationUpdates")?));
    let change = |old: Option<Value>| {
        let mut workgroup = old.ok_or_else(|| missing(&name))?;
        apply(&mut workgroup, changes.clone());
        checked(workgroup).map(Some)
    };
    documents::change(catalog, &key(&name), change).await.and_then(|()| done())
}

pub(super) async fn delete(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let name: String = input.required("WorkGroup")?;
    if name == PRIMARY {
        return Err(Fault::invalid("The primary workgroup cannot be deleted"));
    }
    find(catalog, &name).await?;
    let has_contents = documents::exists_in(catalog, named_queries::KIND, &name).await?
        || documents::exists_in(catalog, prepared::KIND, &name).await?
        || !catalog.execution_ids(&name, None, 1).await?.is_empty();
    if has_contents && !input.or_default::<bool>("RecursiveDeleteOption")? {
        return Err(Fault::invalid(format!("WorkGroup {name} is not empty. Set RecursiveDeleteOption")));
    }
    catalog.drop_scope(&name).await?;
    documents::change(catalog, &key(&name), |_| Ok(None)).await.and_then(|()| done())
}

pub(super) async fn find(catalog: &dyn Catalog, name: &str) -> Reply {
    catalog.document(&key(name)).await?.ok_or_else(|| missing(name))
}

pub(super) fn name_in(input: &mut Input) -> Result<String, Fault> {
    Ok(input.optional("WorkGroup")?.unwrap_or_else(|| PRIMARY.to_owned()))
}

pub(super) async fn existing_name(catalog: &dyn Catalog, input: &mut Input) -> Result<String, Fault> {
    let name = name_in(input)?;
    find(catalog, &name).await.map(|_| name)
}

/// Takes a `ResultConfiguration`.
pub(super) fn output_location(mut configuration: Input) -> Result<Option<Location>, Fault> {
    configuration.refuse(&["ExpectedBucketOwner", "AclConfiguration"])?;
    let encryption = configuration.or_default::<Input>("EncryptionConfiguration")?.optional("EncryptionOption")?;
    // S3 applies that one to every object unasked.
    if let Some(option) = encryption.filter(|option: &String| option != "SSE_S3") {
        return Err(Fault::invalid(format!("owlake does not support {option:.20}. Set the bucket's default instead")));
    }
    match configuration.optional::<String>("OutputLocation")? {
        Some(text) if !text.contains("://") && !text.starts_with('/') => {
            Err(Fault::invalid(format!("OutputLocation is not a valid S3 path: '{text:.200}'")))
        }
        text => Ok(text.as_deref().map(Location::parse).transpose()?),
    }
}

fn new_workgroup(name: &str) -> Value {
    json!({
        "Name": name,
        "State": "ENABLED",
        "Description": "",
        "CreationTime": epoch_seconds(Utc::now()),
        "Configuration": {
            "ResultConfiguration": {},
            "EnforceWorkGroupConfiguration": true,
            "PublishCloudWatchMetricsEnabled": false,
            "RequesterPaysEnabled": false,
            "EngineVersion": engine_version("AUTO"),
        },
    })
}

/// Athena's updates name a member to set it, `RemoveX` to remove it, and `XUpdates` to change its own members.
fn apply(target: &mut Value, updates: Map<String, Value>) {
    let mut members = if let Value::Object(members) = target.take() { members } else { Map::new() };
    for (name, value) in updates {
        match (name.strip_prefix("Remove"), name.strip_suffix("Updates"), value) {
            (Some(removed), _, Value::Bool(true)) => drop(members.shift_remove(removed)),
            (Some(_), ..) | (.., Value::Null) => {}
            (_, Some(inner), Value::Object(updates)) => apply(members.entry(inner).or_insert(Value::Null), updates),
            (.., value) => drop(members.insert(name, value)),
        }
    }
    *target = Value::Object(members);
}

fn checked(mut workgroup: Value) -> Reply {
    let mut settings = Input::from(workgroup["Configuration"].as_object().cloned().unwrap_or_default());
    if settings.optional::<u64>(CUTOFF)?.is_some_and(|bytes| bytes < MIN_CUTOFF) {
        return Err(Fault::invalid(format!("{CUTOFF} must be at least {MIN_CUTOFF}")));
    }
    settings.refuse(&["RequesterPaysEnabled", "EnableMinimumEncryptionConfiguration"])?;
    settings.optional::<bool>("EnforceWorkGroupConfiguration")?;
    let mut managed: Input = settings.or_default("ManagedQueryResultsConfiguration")?;
    managed.refuse(&["EncryptionConfiguration"])?;
    if output_location(settings.or_default("ResultConfiguration")?)?.is_some() && managed.or_default("Enabled")? {
        return Err(Fault::invalid("A workgroup with managed results cannot have an OutputLocation"));
    }
    let selected = settings.or_default::<Input>("EngineVersion")?.optional::<String>("SelectedEngineVersion")?;
    workgroup["Configuration"]["EngineVersion"] = match selected.as_deref().unwrap_or("AUTO") {
        selected @ ("AUTO" | ENGINE_VERSION) => engine_version(selected),
        _ => return Err(Fault::invalid(format!("The only engine is {ENGINE_VERSION}"))),
    };
    Ok(workgroup)
}

fn key(name: &str) -> DocumentKey {
    DocumentKey { kind: KIND, scope: String::new(), name: name.to_owned() }
}

fn missing(name: &str) -> Fault {
    Fault::invalid(format!("WorkGroup {name:.200} is not found."))
}
