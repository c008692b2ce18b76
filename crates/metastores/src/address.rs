use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use owlake_catalog::Metastore;
use owlake_storage::{Caller, Storage};
use url::Url;

use crate::glue::Glue;
use crate::hive::{DEFAULT_PORT, Hive};
use crate::outside::Outside;
use crate::remote::Remote;

#[derive(Debug, Clone)]
pub enum MetastoreAddress {
    Glue { catalog_id: Option<String>, caller: Caller },
    Hive { host: String, port: u16 },
}

impl MetastoreAddress {
    /// Nothing is contacted until it is used.
    pub fn open(&self, storage: &Storage) -> Arc<dyn Metastore> {
        Arc::new(Outside::new(self.remote(storage), String::new()))
    }

    /// For use beside another metastore. Gives the name that sets its `database` apart from all others.
    pub fn open_database(&self, database: &str, storage: &Storage) -> (String, Arc<dyn Metastore>) {
        let suffix = format!("@{self}").to_lowercase();
        (format!("{database}{suffix}"), Arc::new(Outside::new(self.remote(storage), suffix)))
    }

    fn remote(&self, storage: &Storage) -> Box<dyn Remote> {
        match self.clone() {
            Self::Glue { catalog_id, caller } => Box::new(Glue::new(storage.clone(), catalog_id, caller)),
            Self::Hive { host, port } => Box::new(Hive::new(host, port)),
        }
    }
}

impl FromStr for MetastoreAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let glue = |id: Option<&str>| Self::Glue { catalog_id: id.map(str::to_owned), caller: Caller::default() };
        let hive =
            |url: Url| Some(Self::Hive { host: url.host_str()?.to_owned(), port: url.port().unwrap_or(DEFAULT_PORT) });
        let address = match text.split_once(':') {
            None if text == "glue" => Some(glue(None)),
            Some(("glue", id)) if id.starts_with(|first: char| first.is_ascii_digit()) => Some(glue(Some(id))),
            Some(("thrift", _)) => text.parse().ok().and_then(hive),
            _ => None,
        };
        address.ok_or_else(|| "it is none of glue, glue:CATALOG_ID and thrift://HOST:PORT".to_owned())
    }
}

impl fmt::Display for MetastoreAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Glue { catalog_id, caller: Caller { region, role } } => {
                let parts = [region.clone(), catalog_id.clone(), role.as_ref().map(ToString::to_string)];
                write!(f, "glue{}", String::from_iter(parts.into_iter().flatten().map(|part| format!(":{part}"))))
            }
            Self::Hive { host, port } => write!(f, "{host}:{port}"),
        }
    }
}
