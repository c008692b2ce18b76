//! Limits and queues, and what they have done.

use itertools::Itertools;
use owlake_catalog::{Breach, DailySpend, QueryRecord};

use super::rows::Rows;
use crate::governor::{LimitStatus, Queue};

pub fn usage_limits(limits: &[LimitStatus]) -> Rows {
    Rows::of(limits)
        .text("name", |it| &it.limit.name)
        .text("unit", |it| it.limit.unit.to_string())
        .double("amount", |it| it.limit.amount)
        .double("used", |it| it.used)
        .text("period", |it| it.limit.period.to_string())
        .text("period_start", |it| it.period_start.to_string())
        .text("on_breach", |it| it.limit.action.to_string())
        .boolean("breached", |it| it.is_breached)
        .text("id", |it| &it.limit.id)
        .finish()
}

pub fn queues(queues: &[Queue]) -> Rows {
    Rows::of(queues)
        .text("name", |queue| &queue.name)
        .integer("service_class", |queue| queue.service_class)
        .optional_integer("concurrency", |queue| queue.concurrency)
        .optional_integer("memory_percent", |queue| queue.memory_percent.map(|percent| percent as i32))
        .optional_integer("cpu_percent", |queue| queue.cpu_percent.map(|percent| percent as i32))
        .text("user_groups", |queue| queue.user_groups.names.join(", "))
        .text("query_groups", |queue| queue.query_groups.names.join(", "))
        .text("rules", |queue| {
            queue.rules.iter().map(|it| format!("{}: {} if {}", it.name, it.action, it.condition())).join("; ")
        })
        .finish()
}

pub fn usage_breaches(breaches: &[Breach]) -> Rows {
    Rows::of(breaches)
        .instant("breached_at", |it| it.spender.time)
        .text("name", |it| &it.limit.name)
        .text("unit", |it| it.limit.unit.to_string())
        .double("amount", |it| it.limit.amount)
        .double("used", |it| it.used)
        .text("action", |it| it.limit.action.to_string())
        .text("alerted", |it| it.delivered.join(", "))
        .text("usage_limit_id", |it| &it.limit.id)
        .text("query_id", |it| &it.spender.query_id)
        .integer("session_id", |it| it.spender.session)
        .bigint("transaction_id", |it| it.spender.transaction)
        .finish()
}

pub fn rule_actions(records: &[QueryRecord]) -> Rows {
    let actions =
        records.iter().flat_map(|query| query.rule_actions.iter().map(move |action| (query, action))).collect_vec();
    Rows::of(&actions)
        .text("query_id", |(query, _)| &query.id)
        .instant("acted_at", |(_, it)| it.time)
        .text("queue", |(_, it)| &it.queue)
        .integer("service_class", |(_, it)| it.service_class)
        .text("rule", |(_, it)| &it.rule)
        .text("action", |(_, it)| &it.action)
        .finish()
}

pub fn daily_spend(days: &[DailySpend]) -> Rows {
    Rows::of(days)
        .text("day", |it| it.day.to_string())
        .bigint("statements", |it| it.statements)
        .bigint("bytes_scanned", |it| it.bytes)
        .bigint("requests", |it| it.requests)
        .double("dollars", |it| it.dollars)
        .finish()
}
