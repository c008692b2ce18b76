//! A request's members, checked as they are taken out.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Fault;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Input(Map<String, Value>);

impl Input {
    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Fault> {
        serde_json::from_value(self.0.shift_remove(name).unwrap_or_default())
            .map_err(|cause| Fault::invalid(format!("{name} is not valid: {:.200}", cause.to_string())))
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Fault> {
        self.optional(name)?.ok_or_else(|| Fault::invalid(format!("{name} is required")))
    }

    pub fn or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, Fault> {
        self.optional(name).map(Option::unwrap_or_default)
    }

    pub fn text(&mut self, name: &str, characters: RangeInclusive<usize>) -> Result<String, Fault> {
        self.optional_text(name, characters)?.ok_or_else(|| Fault::invalid(format!("{name} is required")))
    }

    pub fn optional_text(&mut self, name: &str, characters: RangeInclusive<usize>) -> Result<Option<String>, Fault> {
        match self.optional::<String>(name)? {
            Some(text) if !characters.contains(&text.chars().count()) => {
                let (least, most) = characters.into_inner();
                Err(Fault::invalid(format!("{name} must have from {least} to {most} characters")))
            }
            text => Ok(text),
        }
    }

    pub fn list<T: DeserializeOwned>(&mut self, name: &str, most: usize) -> Result<Vec<T>, Fault> {
        let items: Vec<T> = self.required(name)?;
        if items.len() > most {
            Err(Fault::invalid(format!("{name} may have at most {most} items")))
        } else {
            Ok(items)
        }
    }

    /// Members whose meaning we do not follow, and that would be harmful to ignore.
    pub fn refuse(&self, names: &[&str]) -> Result<(), Fault> {
        let is_set = |name: &&&str| self.0.get(**name).is_some_and(|value| !value.is_null() && value != false);
        names.iter().find(is_set).map_or(Ok(()), |name| Err(Fault::invalid(format!("owlake does not support {name}"))))
    }

    /// Those that have not been taken.
    pub fn rest(self) -> Map<String, Value> {
        self.0
    }
}

impl From<Map<String, Value>> for Input {
    fn from(members: Map<String, Value>) -> Self {
        Self(members)
    }
}
