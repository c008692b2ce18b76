//! Redshift's calls for usage limits. They see the limits that its API can express: on bytes, in whole terabytes.

use owlake_base::{BreachAction, Period, Result, Unit, bail, error};
use owlake_catalog::{Properties, UsageLimit};
use owlake_engine::Engine;
use serde_json::{Value, json};
use uuid::Uuid;

use super::wire::{Fault, Input, Paging, Reply, done};

const TERABYTE: f64 = (1_u64 << 40) as f64;
const FEATURE: &str = "spectrum";
const LIMIT_TYPE: &str = "data-scanned";
const ACTIONS: [(&str, BreachAction); 3] =
    [("log", BreachAction::Log), ("emit-metric", BreachAction::Alert), ("disable", BreachAction::Disable)];
const MAX_RECORDS: u32 = 100;
const MAX_TAGS: usize = 50;

pub async fn answer(engine: &Engine, operation: &str, mut input: Input) -> Reply {
    match operation {
        "CreateUsageLimit" => {
            let new = new_limit(&mut input)?;
            let add = |limits: &mut Vec<UsageLimit>| {
                limits.push(new.clone());
                require_one_disabling(limits)
            };
            Ok(engine.change_usage_limits(add).await.map(|()| shape(&new))?)
        }
        "ModifyUsageLimit" => {
            let (id, amount, action) =
                (input.required::<String>("UsageLimitId")?, amount(&mut input)?, action(&mut input)?);
            let change = |limits: &mut Vec<UsageLimit>| {
                let position = position(limits, &id)?;
                let limit = &mut limits[position];
                (limit.amount, limit.action) = (amount.unwrap_or(limit.amount), action.unwrap_or(limit.action));
                require_one_disabling(limits).map(|()| shape(&limits[position]))
            };
            Ok(engine.change_usage_limits(change).await?)
        }
        "DeleteUsageLimit" => {
            let id: String = input.required("UsageLimitId")?;
            engine.change_usage_limits(|limits| position(limits, &id).map(|position| limits.remove(position))).await?;
            done()
        }
        "DescribeUsageLimits" => describe(engine, input).await,
        _ => Err(Fault::unknown_operation(operation)),
    }
}

fn new_limit(input: &mut Input) -> Result<UsageLimit, Fault> {
    for (name, only) in [("FeatureType", FEATURE), ("LimitType", LIMIT_TYPE)] {
        if input.required::<String>(name)? != only {
            return Err(Fault::invalid(format!("{name} must be '{only}'")));
        }
    }
    let mut tags = Properties::default();
    for number in 1..=MAX_TAGS {
        let Some(key) = input.optional_text(&format!("Tags.Tag.{number}.Key"), 1..=128)? else { break };
        tags.insert(key, input.optional_text(&format!("Tags.Tag.{number}.Value"), 0..=256)?.unwrap_or_default());
    }
    let id = Uuid::new_v4().to_string();
    Ok(UsageLimit {
        name: format!("spectrum_{id:.8}"),
        unit: Unit::Bytes,
        amount: amount(input)?.ok_or_else(|| Fault::invalid("Amount is required"))?,
        period: input.or_default::<Period>("Period")?,
        action: action(input)?.unwrap_or_default(),
        cluster: Some(input.text("ClusterIdentifier", 1..=63)?),
        id,
        tags,
    })
}

async fn describe(engine: &Engine, mut input: Input) -> Reply {
    let mut limits: Vec<_> =
        engine.usage_limits().await?.into_iter().map(|status| status.limit).filter(is_expressible).collect();
    if let Some(id) = input.optional::<String>("UsageLimitId")? {
        limits = vec![limits.swap_remove(position(&limits, &id)?)];
    }
    let (cluster, feature) = (input.optional::<String>("ClusterIdentifier")?, input.optional::<String>("FeatureType")?);
    let (keys, values) = (texts(&mut input, "TagKeys.TagKey")?, texts(&mut input, "TagValues.TagValue")?);
    limits.retain(|limit| {
        let has_tag = limit.tags.iter().any(|(key, value)| keys.contains(key) || values.contains(value));
        (cluster.is_none() || limit.cluster.is_none() || limit.cluster == cluster)
            && feature.as_deref().is_none_or(|feature| feature == FEATURE)
            && (has_tag || keys.is_empty() && values.is_empty())
    });
    limits.sort_by(|left, right| left.id.cmp(&right.id));
    let size = input
        .optional::<String>("MaxRecords")?
        .and_then(|text| text.parse::<u32>().ok())
        .map(|size| size.clamp(1, MAX_RECORDS));
    let asked =
        [("MaxResults".to_owned(), json!(size)), ("NextToken".to_owned(), json!(input.optional::<String>("Marker")?))];
    let paging = Paging::read(&mut Input::from(serde_json::Map::from_iter(asked)), "usage limits", MAX_RECORDS)?;
    let page = paging.select(limits.iter().map(|limit| (limit.id.clone(), shape(limit))));
    Ok(json!({"UsageLimits": {"member": page.items}, "Marker": page.next_token}))
}

fn texts(input: &mut Input, list: &str) -> Result<Vec<String>, Fault> {
    (1..=MAX_TAGS).map_while(|number| input.optional(&format!("{list}.{number}")).transpose()).collect()
}

fn amount(input: &mut Input) -> Result<Option<f64>, Fault> {
    let bytes =
        |text: String| text.parse::<u32>().ok().filter(|it| *it > 0).map(|terabytes| f64::from(terabytes) * TERABYTE);
    let refusal = || Fault::invalid("Amount must be a whole number of terabytes above 0");
    input.optional("Amount")?.map(|text| bytes(text).ok_or_else(refusal)).transpose()
}

fn action(input: &mut Input) -> Result<Option<BreachAction>, Fault> {
    let named = |text: String| ACTIONS.iter().find(|(name, _)| *name == text).map(|(_, action)| *action);
    let refusal = || Fault::invalid("BreachAction must be log, emit-metric or disable");
    input.optional("BreachAction")?.map(|text| named(text).ok_or_else(refusal)).transpose()
}

fn is_expressible(limit: &UsageLimit) -> bool {
    limit.unit == Unit::Bytes && limit.amount % TERABYTE == 0.0
}

fn position(limits: &[UsageLimit], id: &str) -> Result<usize> {
    let found = limits.iter().position(|limit| limit.id == id && is_expressible(limit));
    found.ok_or_else(|| error!(NotFound, "Usage limit {id:.100} does not exist"))
}

fn require_one_disabling(limits: &[UsageLimit]) -> Result<()> {
    if limits.iter().filter(|limit| limit.cluster.is_some() && limit.action == BreachAction::Disable).count() > 1 {
        bail!(AlreadyExists, "Only one usage limit of a feature may have the BreachAction 'disable'");
    }
    Ok(())
}

fn shape(limit: &UsageLimit) -> Value {
    json!({
        "UsageLimitId": limit.id,
        "ClusterIdentifier": limit.cluster,
        "FeatureType": FEATURE,
        "LimitType": LIMIT_TYPE,
        "Amount": (limit.amount / TERABYTE) as u64,
        "Period": limit.period,
        "BreachAction": ACTIONS.iter().find(|(_, action)| *action == limit.action).map(|(name, _)| name),
        "Tags": {"Tag": Value::from_iter(limit.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})))},
    })
}
