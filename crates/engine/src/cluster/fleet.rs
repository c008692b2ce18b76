//! Finds the workers that can take a plan now.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use futures::stream;
use itertools::Itertools;
use owlake_base::{Error, Result, bail, error};
use owlake_optimizer::Reach;
use owlake_storage::Warden;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::metadata::MetadataMap;
use uuid::Uuid;

use super::crew::{Crew, Member};
use super::link::{self, Down, Terms, Up};
use super::network::{Address, CONNECT_TIMEOUT, resolve, root_cause};
use crate::Mode;
use crate::statement::Statement;

struct Fleet {
    statement: Statement,
    reach: Reach,
    /// Of each worker's threads.
    cpu_share: f64,
    memory_share: Option<f64>,
}

impl Statement {
    /// The shares are those that the statement's queue gives it of a machine.
    pub(crate) fn fleet(&self, cpu_share: f64, memory_share: Option<f64>) -> Option<Arc<dyn owlake_optimizer::Fleet>> {
        let engine = &self.session.engine;
        let settings = &engine.network.settings;
        if settings.workers.is_empty() || self.session.mode() == Mode::DryRun {
            return None;
        }
        let reach =
            Reach { is_everything: settings.distributes_everything, home: std::path::absolute(&engine.home).ok()? };
        Some(Arc::new(Fleet { statement: self.clone(), reach, cpu_share, memory_share }))
    }
}

#[async_trait]
impl owlake_optimizer::Fleet for Fleet {
    fn reach(&self) -> &Reach {
        &self.reach
    }

    async fn enlist(&self) -> Result<Arc<dyn owlake_optimizer::Crew>> {
        let Statement { session, governor, context, work, .. } = &self.statement;
        let (names, mut refusals) = (&session.engine.network.settings.workers, Vec::new());
        let mut addresses = Vec::new();
        for (name, found) in names.iter().zip(join_all(names.iter().map(|name| in_time(resolve(name)))).await) {
            addresses
                .extend(found.map_err(|cause| refusals.push(format!("{name}: {}", cause.message))).unwrap_or_default());
        }
        let terms = Terms {
            now: context.now,
            is_governed: governor.has_limits().await?,
            max_scanned_bytes: governor.max_scanned_bytes().map(|bytes| bytes / addresses.len().max(1) as u64),
            max_bad_values: work.settings().max_bad_values(),
            memory_share: self.memory_share,
        };
        let (job, mut members) = (Uuid::new_v4().to_string(), Vec::new());
        for (address, member) in
            addresses.iter().zip(join_all(addresses.iter().map(|it| in_time(self.open(it, &job, &terms)))).await)
        {
            match member {
                Ok(member) => members.push(member),
                Err(cause) => {
                    session.engine.network.forget(&address.url);
                    refusals.push(format!("{}: {}", address.name, cause.message));
                }
            }
        }
        let Some(threads) = members.iter().map(|member| member.threads).min() else {
            bail!(NoNodesAvailable, "No worker can take the query. {}", refusals.iter().format("; "));
        };
        refusals.iter().for_each(|refusal| self.statement.warn(format!("A worker was left out. {refusal}")));
        let threads = (threads as f64 * self.cpu_share).ceil() as usize;
        let crew = Crew::start(&self.statement, job, members, self.reach.clone(), threads);
        self.statement.facts.lock().crews.push(crew.clone());
        Ok(crew)
    }
}

impl Fleet {
    async fn open(&self, address: &Address, job: &str, terms: &Terms) -> Result<Member> {
        let (network, (sender, mut outgoing)) = (&self.statement.session.engine.network, mpsc::unbounded_channel());
        sender.send(link::frame(&Down::Terms(terms.clone()), &[])).ok();
        let mut request = tonic::Request::new(stream::poll_fn(move |context| outgoing.poll_recv(context)));
        *request.metadata_mut() = MetadataMap::from_headers(network.headers(job)?);
        let mut client = tonic::client::Grpc::new(network.channel(&address.url)?).max_decoding_message_size(usize::MAX);
        client.ready().await.map_err(|cause| refused(&cause))?;
        let reply = client.streaming(request, http::uri::PathAndQuery::from_static(link::PATH), link::Codec::default());
        let mut incoming = reply.await.map_err(|cause| refused(&cause))?.into_inner();
        match link::read(&incoming.message().await.map_err(|cause| refused(&cause))?.unwrap_or_default())? {
            (Up::Welcome { threads }, _) => Ok(Member { address: address.clone(), threads, sender, incoming }),
            _ => bail!(NoNodesAvailable, "it is not an owlake worker"),
        }
    }
}

fn refused(cause: &(dyn std::error::Error + 'static)) -> Error {
    error!(NoNodesAvailable, "{}", root_cause(cause))
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(error!(NoNodesAvailable, "no answer came in {} seconds", CONNECT_TIMEOUT.as_secs()));
    timeout(CONNECT_TIMEOUT, work).await.unwrap_or_else(late)
}
