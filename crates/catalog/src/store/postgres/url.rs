use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

/// Where a shared catalog is. It prints without its password.
#[derive(Debug, Clone)]
pub struct PostgresUrl(pub(super) Config);

impl FromStr for PostgresUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut config = Config::from_str(text).ok().filter(|config| !config.get_hosts().is_empty());
        let config = config.as_mut().ok_or("it is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE")?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        // Certificates are always checked, and a server on this machine seldom has one that would pass.
        if config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_this_machine) {
            config.ssl_mode(SslMode::Disable);
        }
        Ok(Self(config.application_name("owlake").clone()))
    }
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = if let Some(Host::Tcp(name)) = self.0.get_hosts().first() { name } else { "localhost" };
        let (port, database) = (self.0.get_ports().first().unwrap_or(&5432), self.0.get_dbname().or(self.0.get_user()));
        write!(f, "postgres://{host}:{port}/{}", database.unwrap_or_default())
    }
}

fn is_this_machine(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
