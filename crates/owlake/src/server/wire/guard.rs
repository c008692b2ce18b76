//! Who may call: with keys, whoever signs with one, and without them, any program on this machine but another
//! site's page.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use owlake_metastores::glue::OWN_MARK;
use serde::{Deserialize, Deserializer};

use super::call::header;
use super::signature::Signature;
use super::{Fault, FaultKind};

/// The user of a server without keys.
const LOCAL_USER: &str = "owlake";

pub struct Guard {
    pub keys: Vec<AccessKey>,
    /// Names for this server, besides those of loopback.
    pub hosts: Vec<String>,
}

/// It has no `Debug`, so that it can't reach a log.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessKey {
    pub id: String,
    #[serde(deserialize_with = "secret")]
    pub secret: String,
    /// What `current_user` gives. By default, the id.
    pub user: Option<String>,
}

/// Whom a request says that it is from, which only its body can prove.
pub struct Signer<'a>(Option<(&'a AccessKey, Signature<'a>)>);

impl Guard {
    /// A page's script sends an Origin, and one that has rebound its own name to this address sends that as the Host.
    pub fn refuse_web_pages(&self, head: &Parts) -> Result<(), Fault> {
        let is_from_a_page = header(head, "sec-fetch-site").is_some_and(|site| site != "none");
        if is_from_a_page || head.headers.contains_key("origin") {
            return Err(Fault::new(FaultKind::Denied, "Requests from web pages are refused"));
        }
        self.require_own_host(head)
    }

    /// For the console's calls. No other site's page can send our header, since we grant no preflight.
    pub fn refuse_other_sites(&self, head: &Parts) -> Result<(), Fault> {
        if header(head, "sec-fetch-site").is_some_and(|site| site != "same-origin")
            || !head.headers.contains_key("x-owlake-console")
        {
            return Err(Fault::new(FaultKind::Denied, "Only the console's own page may call this"));
        }
        self.require_own_host(head)
    }

    /// Each such call would cause another, without end.
    pub fn refuse_own_calls(&self, head: &Parts) -> Result<(), Fault> {
        let (name, value) = &*OWN_MARK;
        if header(head, name) == Some(value) {
            let message = "This server's metastore is itself. Start it without AWS_ENDPOINT_URL_GLUE";
            return Err(Fault::new(FaultKind::Denied, message));
        }
        Ok(())
    }

    fn require_own_host(&self, head: &Parts) -> Result<(), Fault> {
        let authority = header(head, "host").and_then(|host| host.parse().ok()).or(head.uri.authority().cloned());
        let host = authority.as_ref().map_or("", Authority::host);
        let is_ours = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
            || self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|name| name.eq_ignore_ascii_case(host));
        if is_ours || !self.keys.is_empty() {
            return Ok(());
        }
        Err(Fault::new(FaultKind::Denied, format!("'{host:.200}' is not a name of this server. See --allow-host")))
    }

    pub fn signer<'a>(&'a self, head: &'a Parts) -> Result<Signer<'a>, Fault> {
        if self.keys.is_empty() {
            return Ok(Signer(None));
        }
        let signature = Signature::read(head)?;
        match self.keys.iter().find(|key| key.id == signature.key_id) {
            Some(key) => Ok(Signer(Some((key, signature)))),
            None => Err(Fault::new(FaultKind::UnknownKey, "The access key is not one of this server's")),
        }
    }
}

impl Signer<'_> {
    /// Gives the user's name.
    pub fn verify(self, head: &Parts, body: &[u8]) -> Result<String, Fault> {
        let Some((key, signature)) = self.0 else { return Ok(LOCAL_USER.to_owned()) };
        signature.verify(&key.secret, head, body).map(|()| key.user.as_ref().unwrap_or(&key.id).clone())
    }
}

/// The usual error would quote the value.
pub fn secret<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let secret = String::deserialize(deserializer).ok().filter(|secret| !secret.is_empty());
    secret.ok_or_else(|| serde::de::Error::custom("a secret must be text in quotes, and not empty"))
}
