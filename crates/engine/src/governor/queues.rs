//! Redshift's `wlm_json_configuration`: queues, who goes to which, and their rules.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use itertools::Itertools;
use owlake_base::{Error, Result, error};
use owlake_storage::RowKind;
use serde_json::{Map, Value};
use strum::VariantNames;

use super::Route;

const MAX_CHARACTERS: usize = 8000;
const MAX_RULES: usize = 25;
const DEFAULT_CONCURRENCY: f64 = 5.0;
/// Redshift's own queues have the numbers below this.
const FIRST_SERVICE_CLASS: u32 = 6;

#[derive(Debug, Clone)]
pub(crate) struct Queue {
    pub name: String,
    pub service_class: u32,
    /// `None` under automatic WLM.
    pub concurrency: Option<u32>,
    pub memory_percent: Option<f64>,
    pub cpu_percent: Option<f64>,
    pub user_groups: Groups,
    pub query_groups: Groups,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
pub(crate) struct Groups {
    pub names: Vec<String>,
    has_wildcards: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub name: String,
    pub action: Action,
    pub predicates: Vec<Predicate>,
}

/// From the mildest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Action {
    Log,
    Hop,
    Abort,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Predicate {
    pub metric: Metric,
    pub operator: char,
    pub value: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Metric {
    QueryExecutionTime,
    QueryQueueTime,
    SpectrumScanSizeMb,
    SpectrumScanRowCount,
    ScanRowCount,
    JoinRowCount,
    NestedLoopJoinRowCount,
    ReturnRowCount,
}

pub(super) struct Metrics {
    pub running: Duration,
    pub queued: Duration,
    pub bytes: u64,
    /// By [`RowKind`].
    pub rows: [u64; 5],
}

impl Metrics {
    pub fn get(&self, metric: Metric) -> f64 {
        let rows = |kind: RowKind| self.rows[kind as usize] as f64;
        match metric {
            Metric::QueryExecutionTime => self.running.as_secs_f64(),
            Metric::QueryQueueTime => self.queued.as_secs_f64(),
            Metric::SpectrumScanSizeMb => self.bytes as f64 / f64::from(1 << 20),
            Metric::SpectrumScanRowCount => rows(RowKind::ScannedExternal),
            Metric::ScanRowCount => rows(RowKind::ScannedExternal) + rows(RowKind::ScannedLocal),
            Metric::JoinRowCount => rows(RowKind::Joined) + rows(RowKind::JoinedInLoops),
            Metric::NestedLoopJoinRowCount => rows(RowKind::JoinedInLoops),
            Metric::ReturnRowCount => rows(RowKind::Returned),
        }
    }
}

impl Rule {
    pub(super) fn holds(&self, metrics: &Metrics) -> bool {
        self.predicates.iter().all(|&Predicate { metric, operator, value }| match operator {
            '>' => metrics.get(metric) > value,
            '<' => metrics.get(metric) < value,
            _ => metrics.get(metric).floor() == value,
        })
    }

    pub fn condition(&self) -> String {
        self.predicates.iter().map(|it| format!("{} {} {}", it.metric, it.operator, it.value)).join(" and ")
    }
}

impl Queue {
    /// A user counts as a group of one.
    pub(super) fn takes(&self, route: &Route) -> bool {
        self.query_groups.has(&route.query_group) || route.groups.iter().any(|group| self.user_groups.has(group))
    }
}

impl Groups {
    fn has(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            let wild = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
            regex::Regex::new(&format!("(?is)^{wild}$")).is_ok_and(|regex| regex.is_match(name))
        };
        self.names
            .iter()
            .any(|pattern| if self.has_wildcards { matches(pattern) } else { pattern.eq_ignore_ascii_case(name) })
    }
}

/// The last queue is the default one.
pub(super) fn parse(text: &str) -> Result<Vec<Queue>> {
    let whole = Fields { members: Map::new(), path: "wlm_json_configuration".to_owned() };
    if text.chars().count() > MAX_CHARACTERS {
        return Err(whole.fault("", format!("may have {MAX_CHARACTERS} characters")));
    }
    let items: Vec<Value> =
        serde_json::from_str(text).map_err(|cause| whole.fault("", format!("must be a JSON array: {cause}")))?;
    let mut queues = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let mut fields = Fields::of(item, format!("{}[{index}]", whole.path))?;
        // Short queries have no queue of their own, so that entry says nothing to us.
        if fields.members.shift_remove("short_query_queue").is_some() {
            fields.members.shift_remove("max_execution_time");
            fields.finish()?;
        } else {
            queues.push(queue(fields, queues.len() as u32)?);
        }
    }
    let rules = || queues.iter().flat_map(|queue| &queue.rules).filter(|rule| rule.name != "max_execution_time");
    let problem = match () {
        () if queues.is_empty() => "needs a queue".to_owned(),
        () if let Some(name) = queues.iter().map(|queue| &queue.name).duplicates().next() => {
            format!("has two queues with the name '{name}'")
        }
        () if let Some(name) = rules().map(|rule| &rule.name).duplicates().next() => {
            format!("has two rules with the rule_name '{name}'")
        }
        () if rules().count() > MAX_RULES => format!("may have {MAX_RULES} rules"),
        () if queues.iter().filter_map(|it| it.memory_percent).sum::<f64>() > 100.0 => {
            "has more than 100 in memory_percent_to_use in all".to_owned()
        }
        () => return Ok(queues),
    };
    Err(whole.fault("", problem))
}

fn queue(mut fields: Fields, position: u32) -> Result<Queue> {
    let is_automatic =
        fields.flag("auto_wlm")? | (fields.choice("queue_type", &["manual", "auto"])?.as_deref() == Some("auto"));
    fields.choice("priority", &["normal"])?;
    fields.choice("concurrency_scaling", &["off"])?;
    fields.flag("user_role_wild_card")?;
    if !fields.list("user_role")?.is_empty() {
        return Err(fields.fault("user_role", "must be empty, since there are no roles"));
    }
    let concurrency =
        fields.number("query_concurrency", 1.0..=50.0)?.or((!is_automatic).then_some(DEFAULT_CONCURRENCY));
    let mut rules: Vec<Rule> = fields.objects("rules")?.into_iter().map(rule).try_collect()?;
    if let Some(milliseconds @ 1.0..) = fields.number("max_execution_time", 0.0..=f64::MAX)? {
        let predicates =
            vec![Predicate { metric: Metric::QueryExecutionTime, operator: '>', value: milliseconds / 1000.0 }];
        rules.push(Rule { name: "max_execution_time".to_owned(), action: Action::Hop, predicates });
    }
    let queue = Queue {
        name: fields.text("name")?.unwrap_or_else(|| format!("Queue {}", position + 1)),
        service_class: FIRST_SERVICE_CLASS + position,
        concurrency: concurrency.map(|count| count as u32),
        memory_percent: fields.number("memory_percent_to_use", 1.0..=100.0)?,
        cpu_percent: fields.number("cpu_percent_to_use", 1.0..=100.0)?,
        user_groups: Groups { names: fields.texts("user_group")?, has_wildcards: fields.flag("user_group_wild_card")? },
        query_groups: Groups {
            names: fields.texts("query_group")?,
            has_wildcards: fields.flag("query_group_wild_card")?,
        },
        rules,
    };
    fields.finish().map(|()| queue)
}

fn rule(mut fields: Fields) -> Result<Rule> {
    let is_name = |name: &String| {
        (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let name = fields
        .text("rule_name")?
        .filter(is_name)
        .ok_or_else(|| fields.fault("rule_name", "must be 1 to 32 letters, digits or _"))?;
    let action = fields.variant("action")?;
    let predicates: Vec<_> = fields.objects("predicate")?.into_iter().map(predicate).try_collect()?;
    if !(1..=3).contains(&predicates.len()) {
        return Err(fields.fault("predicate", "must hold 1 to 3 conditions"));
    }
    // The console of AWS writes an empty one.
    fields.choice("value", &[""])?;
    fields.finish().map(|()| Rule { name, action, predicates })
}

fn predicate(mut fields: Fields) -> Result<Predicate> {
    let metric = fields.variant("metric_name")?;
    let operator = fields.choice("operator", &[">", "<", "="])?.and_then(|text| text.chars().next());
    let operator = operator.ok_or_else(|| fields.fault("operator", "is missing"))?;
    let value = fields.number("value", 0.0..=f64::MAX)?.ok_or_else(|| fields.fault("value", "is missing"))?;
    fields.finish().map(|()| Predicate { metric, operator, value })
}

/// An object's members that have yet to be read.
struct Fields {
    members: Map<String, Value>,
    path: String,
}

impl Fields {
    fn of(value: Value, path: String) -> Result<Self> {
        match value {
            Value::Object(members) => Ok(Self { members, path }),
            _ => Err(Self { members: Map::new(), path }.fault("", "must be an object")),
        }
    }

    fn take<T>(
        &mut self,
        name: &str,
        expected: impl Display,
        read: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.members.shift_remove(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let shown = value.to_string();
        read(value).map(Some).ok_or_else(|| self.fault(name, format!("is {shown:.80}, and must be {expected}")))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name, "a string", |value| value.as_str().map(str::to_owned))
    }

    fn choice(&mut self, name: &str, choices: &[&str]) -> Result<Option<String>> {
        let expected = choices.iter().map(|choice| format!("\"{choice}\"")).join(" or ");
        self.take(name, expected, |value| {
            value.as_str().map(str::to_lowercase).filter(|text| choices.contains(&text.as_str()))
        })
    }

    fn variant<T: std::str::FromStr + VariantNames>(&mut self, name: &str) -> Result<T> {
        self.choice(name, T::VARIANTS)?.and_then(|text| text.parse().ok()).ok_or_else(|| self.fault(name, "is missing"))
    }

    fn number(&mut self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let most = if *range.end() < f64::MAX { format!("to {}", range.end()) } else { "up".to_owned() };
        let read = |value: Value| {
            value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| range.contains(number))
        };
        self.take(name, format!("a number from {} {most}", range.start()), read)
    }

    fn flag(&mut self, name: &str) -> Result<bool> {
        let read =
            |value: Value| value.as_bool().or(value.as_u64().filter(|number| *number <= 1).map(|number| number == 1));
        Ok(self.take(name, "true, false, 1 or 0", read)?.unwrap_or(false))
    }

    fn texts(&mut self, name: &str) -> Result<Vec<String>> {
        Ok(self.take(name, "an array of strings", |value| serde_json::from_value(value).ok())?.unwrap_or_default())
    }

    fn list(&mut self, name: &str) -> Result<Vec<Value>> {
        Ok(self.take(name, "an array", |value| serde_json::from_value(value).ok())?.unwrap_or_default())
    }

    fn objects(&mut self, name: &str) -> Result<Vec<Self>> {
        self.list(name)?
            .into_iter()
            .enumerate()
            .map(|(index, item)| Self::of(item, format!("{}.{name}[{index}]", self.path)))
            .collect()
    }

    fn finish(self) -> Result<()> {
        self.members.keys().next().map_or(Ok(()), |name| Err(self.fault(name, "is not a field that owlake has")))
    }

    fn fault(&self, name: &str, problem: impl Display) -> Error {
        error!(InvalidArguments, "{}{}{name:.80} {problem}", self.path, if name.is_empty() { "" } else { "." })
    }
}
