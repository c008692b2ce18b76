//! One call to a Hive metastore, in Thrift's binary protocol, on a connection of its own.

use std::io::{self, BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use owlake_base::{Result, error};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
};

use super::value::{Struct, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A reply has its result as this member, or else one of its method's exceptions as another.
pub const RESULT: i16 = 0;

#[derive(Debug, Clone)]
pub struct Hive {
    host: String,
    port: u16,
}

impl Hive {
    pub fn new(host: String, port: u16) -> Self {
        Self { host, port }
    }

    pub(super) async fn call<const N: usize>(&self, method: &'static str, arguments: [Value; N]) -> Result<Struct> {
        Ok(self.call_allowing(RESULT, method, arguments).await?.unwrap_or_default())
    }

    /// `None` if it throws the exception of this number.
    pub(super) async fn call_allowing<const N: usize>(
        &self,
        exception: i16,
        method: &'static str,
        arguments: [Value; N],
    ) -> Result<Option<Struct>> {
        let (hive, arguments) = (self.clone(), Struct((1..).zip(arguments).collect()));
        let exchange = tokio::task::spawn_blocking(move || hive.exchange(method, &arguments));
        let place = format!("Hive metastore at {}:{}", self.host, self.port);
        let reply = exchange.await.map_err(|cause| error!(GenericInternalError, "{cause}"))?;
        let reply = reply.map_err(|cause| error!(HiveMetastoreError, "Cannot use the {place}: {}", describe(cause)))?;
        match reply.0.keys().find(|number| **number != RESULT) {
            None => Ok(Some(reply)),
            Some(thrown) if *thrown == exception => Ok(None),
            Some(thrown) => {
                Err(error!(HiveMetastoreError, "The {place} refused {method}: {:.500}", reply.part(*thrown).text(1)))
            }
        }
    }

    fn exchange(&self, method: &str, arguments: &Struct) -> thrift::Result<Struct> {
        let stream = self.connect()?;
        stream.set_read_timeout(Some(STALL_TIMEOUT))?;
        stream.set_write_timeout(Some(STALL_TIMEOUT))?;
        let mut output = TBinaryOutputProtocol::new(BufWriter::new(&stream), true);
        output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
        arguments.write(&mut output)?;
        output.flush()?;
        let mut input = TBinaryInputProtocol::new(BufReader::new(&stream), true);
        match input.read_message_begin()?.message_type {
            TMessageType::Reply => Struct::read(&mut input, 0),
            _ => Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into()),
        }
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (self.host.trim_matches(['[', ']']), self.port).to_socket_addrs()?.take(3) {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        outcome
    }
}

/// The library's own wording leaves the cause out.
fn describe(error: thrift::Error) -> String {
    match error {
        thrift::Error::Transport(cause) if cause.kind == thrift::TransportErrorKind::EndOfFile => {
            "it closed the connection, as one does that wants Kerberos or TLS".to_owned()
        }
        thrift::Error::Transport(cause) if cause.message.contains("temporarily unavailable") => {
            format!("no answer came in {} seconds", STALL_TIMEOUT.as_secs())
        }
        thrift::Error::Transport(cause) => cause.message,
        thrift::Error::Protocol(cause) => format!("its reply is not Thrift's binary protocol: {}", cause.message),
        thrift::Error::Application(cause) => cause.message,
        thrift::Error::User(cause) => cause.to_string(),
    }
}
