//! The statements that manage usage limits and queues.

use owlake_base::{Result, bail, did_you_mean, error};
use owlake_catalog::UsageLimit;
use owlake_syntax::ddl::Name;
use owlake_syntax::governance::Command;
use uuid::Uuid;

use super::policy::{change, limit_statuses, queues_of};
use crate::statement::Statement;
use crate::system_tables::{Rows, governance};

impl Statement {
    /// Gives rows for a SHOW. A change holds for every statement that starts after it.
    pub(crate) async fn govern(&self, command: Command) -> Result<Option<Rows>> {
        let catalog = self.session.engine.catalog.as_ref();
        match &command {
            Command::ShowLimits => {
                return Ok(Some(governance::usage_limits(&limit_statuses(catalog, self.context.now).await?)));
            }
            Command::ShowQueues => return Ok(Some(governance::queues(&queues_of(catalog).await?))),
            _ if !self.session.user().is_superuser => {
                bail!(PermissionDenied, "Only a superuser may change limits or ask for advice")
            }
            Command::Advise(table) => return self.advise(table.as_ref()).await.map(Some),
            _ => self.require_no_transaction("A change to limits or queues")?,
        }
        let changed = change(catalog, |policy| {
            let limits = &mut policy.usage_limits;
            match &command {
                &Command::CreateLimit { ref name, amount: (amount, unit), period, action } => {
                    let (id, name, cluster, tags) =
                        (Uuid::new_v4().to_string(), name.text.clone(), None, Default::default());
                    limits.push(UsageLimit { id, name, unit, amount, period, action, cluster, tags });
                }
                Command::AlterLimit { name, amount, action } => {
                    let position = position(limits, name)?;
                    let limit = &mut limits[position];
                    if amount.is_some_and(|(_, unit)| unit != limit.unit) {
                        bail!(
                            InvalidArguments,
                            "Usage limit '{}' counts {}, and its unit cannot change",
                            limit.name,
                            limit.unit
                        );
                    }
                    (limit.amount, limit.action) =
                        (amount.map_or(limit.amount, |it| it.0), action.unwrap_or(limit.action));
                }
                Command::DropLimit { name, if_exists } => match position(limits, name) {
                    Ok(position) => drop(limits.remove(position)),
                    Err(missing) => return if *if_exists { Ok(()) } else { Err(missing) },
                },
                Command::SetQueues(configuration) => policy.wlm_json_configuration.clone_from(configuration),
                Command::ShowLimits | Command::ShowQueues | Command::Advise(_) => {}
            }
            Ok(())
        });
        changed.await.map(|()| None)
    }
}

fn position(limits: &[UsageLimit], name: &Name) -> Result<usize> {
    limits.iter().position(|limit| limit.name.eq_ignore_ascii_case(&name.text)).ok_or_else(|| {
        error!(NotFound, "Usage limit '{}' does not exist", name.text)
            .at(name.position)
            .with_hint(did_you_mean(&name.text, limits.iter().map(|limit| &limit.name)))
    })
}
