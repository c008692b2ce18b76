//! What SET changes and SHOW shows. A value that would not be honoured is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use owlake_base::{Result, bail, did_you_mean, error};
use owlake_syntax::redshift::{SettingCommand, TransactionMode};

use crate::statement::Statement;

#[derive(Clone, Copy)]
enum Takes {
    Text,
    Number,
    Switch,
    /// Only these spellings of its default.
    Fixed(&'static [&'static str]),
    OneOf(&'static [&'static str]),
}

const OFF: &[&str] = &["off", "false", "0"];
const ISOLATION_LEVELS: &[&str] = &["serializable", "repeatable read", "read committed", "read uncommitted"];

#[rustfmt::skip]
const SETTINGS: &[(&str, &str, Takes)] = &[
    ("analyze_threshold_percent", "10", Takes::Number),
    ("application_name", "", Takes::Text),
    ("client_encoding", "UTF8", Takes::Fixed(&["utf-8", "unicode", "sql_ascii"])),
    ("client_min_messages", "notice", Takes::OneOf(&["debug", "log", "notice", "warning", "error"])),
    ("datestyle", "ISO, MDY", Takes::Fixed(&["iso", "iso,mdy"])),
    ("default_transaction_isolation", "repeatable read", Takes::OneOf(ISOLATION_LEVELS)),
    ("default_transaction_read_only", "off", Takes::Switch),
    ("describe_field_name_in_uppercase", "off", Takes::Fixed(OFF)),
    ("enable_case_sensitive_identifier", "off", Takes::Fixed(OFF)),
    ("enable_result_cache_for_session", "on", Takes::Switch),
    ("extra_float_digits", "0", Takes::Number),
    ("integer_datetimes", "on", Takes::Fixed(&[])),
    ("intervalstyle", "postgres", Takes::Fixed(&[])),
    ("max_identifier_length", "127", Takes::Fixed(&[])),
    ("query_group", "default", Takes::Text),
    ("search_path", "$user, public", Takes::Text),
    ("server_encoding", "UTF8", Takes::Fixed(&[])),
    ("server_version", "8.0.2", Takes::Fixed(&[])),
    ("spectrum_query_maxerror", "-1", Takes::Number),
    ("standard_conforming_strings", "off", Takes::Fixed(OFF)),
    ("statement_timeout", "0", Takes::Number),
    ("timezone", "UTC", Takes::Fixed(&["gmt", "etc/utc", "etc/gmt", "z", "+00:00", "0"])),
    ("wlm_query_slot_count", "1", Takes::Number),
];

/// Those that differ from their defaults.
#[derive(Debug, Clone, Default)]
pub(crate) struct SessionSettings {
    lasting: BTreeMap<&'static str, String>,
    /// Until the transaction ends.
    local: BTreeMap<&'static str, String>,
}

impl SessionSettings {
    /// With no value, it restores the default.
    pub fn set(&mut self, name: &str, value: Option<&str>, is_local: bool) -> Result<()> {
        let (name, default, takes) = *find(name)?;
        let given = value.unwrap_or(default).trim();
        let lower = given.to_lowercase();
        let value = match takes {
            Takes::Text => given.to_owned(),
            Takes::Number if name == "statement_timeout" => milliseconds(&lower)?.to_string(),
            Takes::Number if given.parse::<i32>().is_ok() => given.to_owned(),
            Takes::Switch if ["on", "true", "1"].contains(&lower.as_str()) => "on".to_owned(),
            Takes::Switch if OFF.contains(&lower.as_str()) => "off".to_owned(),
            Takes::Fixed(others) if given.eq_ignore_ascii_case(default) || others.contains(&lower.as_str()) => {
                default.to_owned()
            }
            Takes::OneOf(choices) if choices.contains(&lower.as_str()) => lower,
            Takes::Number => bail!(InvalidSessionProperty, "{name} must be a whole number, not '{given}'"),
            Takes::Switch => bail!(InvalidSessionProperty, "{name} must be on or off, not '{given}'"),
            Takes::Fixed(_) => bail!(NotSupported, "{name} is always '{default}', and cannot be '{given}'"),
            Takes::OneOf(choices) => {
                bail!(InvalidSessionProperty, "{name} must be one of {}", choices.iter().join(", "))
            }
        };
        self.local.remove(name);
        if is_local { &mut self.local } else { &mut self.lasting }.insert(name, value);
        Ok(())
    }

    pub fn get(&self, name: &str) -> &str {
        let own = self.local.get(name).or_else(|| self.lasting.get(name));
        own.map_or_else(|| find(name).map_or("", |(_, default, _)| default), String::as_str)
    }

    /// With those that tell of the transaction.
    pub fn all(&self, mode: TransactionMode) -> BTreeMap<&'static str, String> {
        let isolation = ("transaction_isolation", ISOLATION_LEVELS[usize::from(mode.is_serializable != Some(true))]);
        let read_only = ("transaction_read_only", if mode.is_read_only == Some(true) { "on" } else { "off" });
        let settings = SETTINGS.iter().map(|(name, ..)| (*name, self.get(name)));
        settings.chain([isolation, read_only]).map(|(name, value)| (name, value.to_owned())).collect()
    }

    pub fn forget_local(&mut self) {
        self.local.clear();
    }

    pub fn search_path(&self, user: &str) -> Vec<String> {
        let names = self.get("search_path").split(',').map(|name| name.trim().trim_matches('"'));
        names
            .filter(|name| !name.is_empty())
            .map(|name| if name == "$user" { user } else { name }.to_lowercase())
            .collect()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.get("statement_timeout").parse().ok().filter(|milliseconds| *milliseconds > 0).map(Duration::from_millis)
    }

    pub fn max_bad_values(&self) -> Option<u64> {
        self.get("spectrum_query_maxerror").parse().ok()
    }

    /// Saved state would hide the bad values that a limit on them is meant to count.
    pub fn allows_caches(&self) -> bool {
        self.get("enable_result_cache_for_session") == "on" && self.max_bad_values().is_none()
    }

    pub fn transaction_mode(&self) -> TransactionMode {
        TransactionMode {
            is_serializable: Some(self.get("default_transaction_isolation") == "serializable"),
            is_read_only: Some(self.get("default_transaction_read_only") == "on"),
        }
    }

    pub fn set_transaction_mode(&mut self, mode: TransactionMode) {
        let level = |is_serializable: bool| ISOLATION_LEVELS[usize::from(!is_serializable)].to_owned();
        let switch = |is_on: bool| if is_on { "on" } else { "off" }.to_owned();
        self.lasting.extend(mode.is_serializable.map(|it| ("default_transaction_isolation", level(it))));
        self.lasting.extend(mode.is_read_only.map(|it| ("default_transaction_read_only", switch(it))));
    }
}

fn find(name: &str) -> Result<&'static (&'static str, &'static str, Takes)> {
    SETTINGS.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name)).ok_or_else(|| {
        error!(InvalidSessionProperty, "There is no setting '{name}' that can be changed")
            .with_hint(did_you_mean(name, SETTINGS.iter().map(|(name, ..)| name)))
    })
}

fn milliseconds(text: &str) -> Result<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    match (text[..text.len() - unit.len()].parse::<u32>(), units.iter().find(|(name, _)| *name == unit.trim())) {
        (Ok(count), Some((_, size))) => Ok(u64::from(count) * size),
        _ => bail!(InvalidSessionProperty, "statement_timeout must be a number of milliseconds, not '{text}'"),
    }
}

impl Statement {
    pub(super) fn change_settings(&self, command: SettingCommand) -> Result<()> {
        let mut settings = self.work.settings();
        match command {
            SettingCommand::Set { name, value, is_local } => {
                settings.set(&name.text, value.as_deref(), is_local).map_err(|error| error.at(name.position))?;
            }
            _ => settings = SessionSettings::default(),
        }
        self.work.put_settings(settings);
        Ok(())
    }
}
