//! From a new socket to a session: TLS, the login, and the first settings.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use futures::{SinkExt, TryStreamExt};
use owlake_base::{Dialect, ErrorCode};
use owlake_engine::{Session, SessionOptions, User};
use owlake_syntax::redshift::DATABASE_NAME;
use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{ScramServerAuth, gen_salted_password};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, ParameterStatus, PasswordMessageFamily, SecretKey,
    Startup,
};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use pgwire::tokio::server::negotiate_tls;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;

use super::connection::Connection;
use super::framing::{Framing, Incoming, Socket, malformed};
use super::{MAX_CONNECTIONS, Port, reports};
use crate::server::wire::secret;

const SCRAM_ITERATIONS: usize = 4096;
/// `redshift_connector` takes the zero that should end the list of mechanisms for one more, and gives up.
const UNTERMINATED_OFFER: &[u8] = b"R\0\0\0\x16\0\0\0\x0aSCRAM-SHA-256\0";
/// Under the names that clients look for. `server_protocol_version` is left out, so that Redshift's drivers speak
/// PostgreSQL's own protocol.
#[rustfmt::skip]
const REPORTED_SETTINGS: [&str; 9] = [
    "application_name", "client_encoding", "DateStyle", "integer_datetimes", "IntervalStyle", "server_encoding",
    "server_version", "standard_conforming_strings", "TimeZone",
];

/// It has no `Debug`, so that it can't reach a log.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    name: String,
    #[serde(deserialize_with = "secret")]
    password: String,
    #[serde(default)]
    superuser: bool,
    #[serde(default)]
    groups: Vec<String>,
}

pub(super) struct Accounts {
    users: Arc<[User]>,
    salted_passwords: HashMap<String, Vec<u8>>,
    /// Gives an unknown name a salt too, so that it can't be told from a known one.
    seed: [u8; 32],
}

impl Accounts {
    pub fn new(logins: &[Login]) -> Self {
        let users = logins
            .iter()
            .map(|login| User { name: login.name.clone(), is_superuser: login.superuser, groups: login.groups.clone() })
            .collect();
        let mut accounts = Self { users, salted_passwords: HashMap::new(), seed: rand::random() };
        for Login { name, password, .. } in logins {
            let salted = gen_salted_password(password, &accounts.salt(name), SCRAM_ITERATIONS);
            accounts.salted_passwords.insert(name.clone(), salted);
        }
        accounts
    }

    fn salt(&self, name: &str) -> Vec<u8> {
        Sha256::new().chain_update(self.seed).chain_update(name).finalize()[..16].to_vec()
    }

    /// Says whether the client knows the user's password.
    async fn verify(&self, name: &str, driver: &str, socket: &mut Socket) -> io::Result<bool> {
        if self.users.is_empty() {
            return Ok(true);
        }
        let salted = self.salted_passwords.get(name).cloned().unwrap_or_else(|| rand::random::<[u8; 32]>().to_vec());
        let mut scram = ScramServerAuth::new();
        scram.set_iterations(SCRAM_ITERATIONS);
        if driver.starts_with("Redshift Python Driver") {
            socket.write_buffer_mut().extend_from_slice(UNTERMINATED_OFFER);
        } else {
            socket.feed(Reply::Authentication(Authentication::SASL(vec![SCRAM_SHA_256_METHOD.to_owned()]))).await?;
        }
        let first = answer(socket).await?;
        let Ok((challenge, waiting)) = first.into_sasl_initial_response().and_then(|first| {
            scram.on_client_first_message(&first.data.unwrap_or_default(), Password::new(Some(self.salt(name)), salted))
        }) else {
            return Ok(false);
        };
        socket.feed(Reply::Authentication(Authentication::SASLContinue(challenge.into()))).await?;
        let last = answer(socket).await?;
        match last.into_sasl_response().and_then(|last| waiting.on_client_final_message(&last.data)) {
            Ok(proof) if proof.starts_with("v=") => {
                socket.feed(Reply::Authentication(Authentication::SASLFinal(proof.into()))).await.map(|()| true)
            }
            _ => Ok(false),
        }
    }
}

async fn answer(socket: &mut Socket) -> io::Result<PasswordMessageFamily> {
    SinkExt::<Reply>::flush(socket).await?;
    match socket.try_next().await? {
        Some(Incoming::Message(Request::PasswordMessageFamily(answer))) => Ok(answer),
        _ => Err(malformed("a password was due".to_owned())),
    }
}

impl Connection {
    /// `None` if the client was refused, or came only to cancel a statement.
    pub(super) async fn open(stream: TcpStream, port: Arc<Port>) -> io::Result<Option<Self>> {
        let peer = stream.peer_addr()?;
        let Some(socket) = negotiate_tls(stream, port.tls.clone()).await? else { return Ok(None) };
        let mut socket = socket.map_codec(Framing::new);
        let Startup { protocol_number_major, protocol_number_minor, parameters, .. } = match socket.try_next().await {
            Ok(Some(Incoming::Message(Request::Startup(startup)))) => startup,
            Ok(Some(Incoming::Message(Request::CancelRequest(request)))) => {
                let interrupts = port.interrupts.lock();
                request
                    .secret_key
                    .as_i32()
                    .and_then(|key| interrupts.get(&(request.pid, key)))
                    .inspect(|it| it.cancel());
                return Ok(None);
            }
            Err(cause) => return refuse(socket, "08P01", &cause.to_string()).await,
            Ok(_) => return Ok(None),
        };
        let user = parameters.get("user").cloned().unwrap_or_default();
        if protocol_number_major != 3 || user.is_empty() {
            return refuse(socket, "08P01", "A client must speak protocol 3, and name a user").await;
        }
        let unknown: Vec<_> = parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
        if protocol_number_minor > 0 || !unknown.is_empty() {
            socket.feed(Reply::NegotiateProtocolVersion(NegotiateProtocolVersion::new(3 << 16, unknown))).await?;
        }
        if !port
            .accounts
            .verify(&user, parameters.get("driver_version").map_or("", String::as_str), &mut socket)
            .await?
        {
            tracing::warn!(%peer, user, "PostgreSQL login refused");
            return refuse(socket, "28P01", &format!("Password authentication failed for user \"{user}\"")).await;
        }
        if let Some(other) = parameters.get("database").filter(|name| ![DATABASE_NAME, ""].contains(&name.as_str())) {
            return refuse(
                socket,
                "3D000",
                &format!("Database \"{other}\" does not exist. The one database is \"{DATABASE_NAME}\""),
            )
            .await;
        }
        let Ok(place) = port.places.clone().try_acquire_owned() else {
            return refuse(socket, "53300", &format!("The server has its limit of {MAX_CONNECTIONS} connections"))
                .await;
        };

        let options = SessionOptions {
            dialect: Dialect::Redshift,
            user,
            users: port.accounts.users.clone(),
            ..Default::default()
        };
        let session = port.engine.session(options);
        socket.codec_mut().is_logged_in = true;
        socket.feed(Reply::Authentication(Authentication::Ok)).await?;
        for warning in apply_settings(&session, &parameters) {
            socket.feed(reports::notice("WARNING", &warning)).await?;
        }
        for name in REPORTED_SETTINGS {
            let value = session.setting(&name.to_lowercase());
            socket.feed(Reply::ParameterStatus(ParameterStatus::new(name.to_owned(), value))).await?;
        }
        let key = (session.process_id(), rand::random());
        socket.feed(Reply::BackendKeyData(BackendKeyData::new(key.0, SecretKey::I32(key.1)))).await?;
        Ok(Some(Self::new(socket, session, port, key, place)))
    }
}

async fn refuse(mut socket: Socket, state: &str, message: &str) -> io::Result<Option<Connection>> {
    socket.send(reports::fatal(state, message)).await.map(|()| None)
}

/// Gives a warning for each that can't be honoured. Drivers also send facts about themselves, which are no settings.
fn apply_settings(session: &Session, parameters: &BTreeMap<String, String>) -> Vec<String> {
    let options = parameters.get("options").into_iter().flat_map(|text| text.split_whitespace());
    let options = options.filter_map(|option| option.trim_start_matches("-c").trim_start_matches("--").split_once('='));
    let implied = parameters.iter().filter_map(|(name, value)| session.set(name, value).err());
    let errors = implied.filter(|error| error.code == ErrorCode::NotSupported);
    errors
        .chain(options.filter_map(|(name, value)| session.set(name, value).err()))
        .map(|error| error.message)
        .collect()
}
