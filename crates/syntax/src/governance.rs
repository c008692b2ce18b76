//! Statements about cost, which are the same in both dialects: usage limits, queues and advice.

use itertools::Itertools;
use owlake_base::{BreachAction, Dialect, Period, Result, Unit, error};

use crate::ddl::cursor::Cursor;
use crate::ddl::{Name, TableName};
use crate::script::leading_words;

const SIZES: [&str; 5] = ["BYTES", "KB", "MB", "GB", "TB"];

#[derive(Debug)]
pub enum Command {
    CreateLimit {
        name: Name,
        amount: (f64, Unit),
        period: Period,
        action: BreachAction,
    },
    AlterLimit {
        name: Name,
        amount: Option<(f64, Unit)>,
        action: Option<BreachAction>,
    },
    DropLimit {
        name: Name,
        if_exists: bool,
    },
    ShowLimits,
    /// Redshift's `wlm_json_configuration`. `None` removes the queues.
    SetQueues(Option<String>),
    ShowQueues,
    Advise(Option<TableName>),
}

impl Command {
    pub fn has_result(&self) -> bool {
        matches!(self, Self::ShowLimits | Self::ShowQueues | Self::Advise(_))
    }
}

/// `None` for any other statement.
pub(crate) fn parse(sql: &str, dialect: Dialect) -> Result<Option<Command>> {
    let opening = leading_words(sql).take(2).join(" ").to_ascii_lowercase();
    let ours =
        ["create usage", "alter usage", "drop usage", "show usage", "alter system", "show queues", "show advice"];
    if !ours.contains(&opening.as_str()) {
        return Ok(None);
    }
    let cursor = &mut Cursor::new(sql, dialect);
    #[rustfmt::skip]
    let phrases = [
        "CREATE USAGE LIMIT", "ALTER USAGE LIMIT", "DROP USAGE LIMIT", "SHOW USAGE LIMITS", "ALTER SYSTEM SET",
        "ALTER SYSTEM RESET", "SHOW QUEUES", "SHOW ADVICE",
    ];
    let command = match cursor.expect_any(&phrases)? {
        "CREATE USAGE LIMIT" => Command::CreateLimit {
            name: cursor.name()?,
            amount: amount(cursor)?,
            period: cursor
                .accept_any(&["DAILY", "WEEKLY", "MONTHLY"])
                .and_then(|it| it.parse().ok())
                .unwrap_or_default(),
            action: action(cursor)?.unwrap_or_default(),
        },
        "ALTER USAGE LIMIT" => {
            let name = cursor.name()?;
            let amount = (!cursor.is_at("ON")).then(|| amount(cursor)).transpose()?;
            Command::AlterLimit { name, amount, action: action(cursor)? }
        }
        "DROP USAGE LIMIT" => Command::DropLimit { if_exists: cursor.accept("IF EXISTS"), name: cursor.name()? },
        "SHOW USAGE LIMITS" => Command::ShowLimits,
        "SHOW QUEUES" => Command::ShowQueues,
        "SHOW ADVICE" => Command::Advise(cursor.after("FOR", Cursor::table_name)?),
        verb => {
            let Name { text, position } = cursor.name()?;
            if text != "wlm_json_configuration" {
                return Err(error!(NotSupported, "ALTER SYSTEM takes only wlm_json_configuration").at(position));
            }
            let value = |cursor: &mut Cursor| cursor.expect_any(&["=", "TO"]).and_then(|_| cursor.string());
            Command::SetQueues((verb == "ALTER SYSTEM SET").then(|| value(cursor)).transpose()?)
        }
    };
    cursor.expect_end().map(|()| Some(command))
}

/// A size's unit is a power of 1,024, as in AWS's bills.
fn amount(cursor: &mut Cursor) -> Result<(f64, Unit)> {
    let number: f64 = cursor.number()?;
    Ok(match cursor.expect_any(&[&SIZES[..], &["REQUESTS", "DOLLARS"]].concat())? {
        "REQUESTS" => (number, Unit::Requests),
        "DOLLARS" => (number, Unit::Dollars),
        size => (number * 1024_f64.powi(SIZES.iter().take_while(|own| **own != size).count() as i32), Unit::Bytes),
    })
}

fn action(cursor: &mut Cursor) -> Result<Option<BreachAction>> {
    let word = cursor.after("ON BREACH", |cursor| cursor.expect_any(&["LOG", "ALERT", "DISABLE"]))?;
    Ok(word.and_then(|word| word.parse().ok()))
}
