//! Tells of breaches. They wait in the ledger, so that no statement waits for a destination and none is lost to one.

use futures::future::join_all;
use owlake_base::{BreachAction, Result, bail};
use owlake_catalog::{Breach, UsageLimit};
use owlake_storage::{Answer, AwsService, Caller, Post};
use serde_json::json;

use super::{describe_amount, policy};
use crate::Engine;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);
const SNS: AwsService = AwsService { id: "SNS", name: "sns", patience: PATIENCE };
const CLOUDWATCH: AwsService = AwsService { id: "CloudWatch", name: "monitoring", patience: PATIENCE };

/// It has no `Debug`, since a webhook's URL is a secret.
#[derive(Clone, Default)]
pub struct AlertDestinations {
    pub webhook: Option<String>,
    /// An SNS topic's ARN.
    pub topic: Option<String>,
    /// For a CloudWatch metric.
    pub namespace: Option<String>,
}

impl Engine {
    /// Sends the alerts that are due, and says what went wrong. Those are tried again by a later call.
    pub async fn send_alerts(&self) -> Result<Vec<String>> {
        let AlertDestinations { webhook, topic, namespace } = self.alert_destinations();
        let kinds = [("webhook", webhook), ("topic", topic), ("namespace", namespace)];
        let kinds: Vec<_> = kinds.into_iter().filter_map(|(kind, target)| Some((kind, target.as_deref()?))).collect();
        if kinds.is_empty() || policy::read(self.catalog()).await?.usage_limits.is_empty() {
            return Ok(Vec::new());
        }
        let mut problems = Vec::new();
        for (number, mut breach) in self.catalog().claim_alerts().await? {
            let owed: Vec<_> = kinds.iter().filter(|(kind, _)| !breach.delivered.iter().any(|it| it == kind)).collect();
            let outcomes = join_all(owed.iter().map(|(kind, target)| self.send_alert(kind, target, &breach))).await;
            let is_done = outcomes.iter().all(Result::is_ok);
            for ((kind, _), outcome) in owed.into_iter().zip(outcomes) {
                match outcome {
                    Ok(()) => breach.delivered.push((*kind).to_owned()),
                    Err(error) => problems.push(format!(
                        "The alert for '{}' did not reach its {kind}: {}",
                        breach.limit.name, error.message
                    )),
                }
            }
            self.catalog().note_alerts(number, breach.delivered, is_done).await?;
        }
        Ok(problems)
    }

    async fn send_alert(&self, kind: &str, target: &str, breach: &Breach) -> Result<()> {
        let Breach { limit: UsageLimit { id, name, unit, amount, period, action, .. }, used, spender, .. } = breach;
        let outcome = if *action == BreachAction::Disable {
            "is reached, and external scans are disabled"
        } else {
            "has been passed"
        };
        // Chat services show `text`, and take these three characters for markup.
        let shown = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let text = format!("owlake's {period} usage limit '{shown}' of {} {outcome}.", describe_amount(*amount, *unit));
        let message = json!({
            "text": text, "usage_limit": name, "usage_limit_id": id, "unit": unit, "amount": amount, "used": used,
            "period": period, "action": action, "query_id": spender.query_id, "time": spender.time,
        })
        .to_string();
        let form = |fields: &[(&str, &str)]| Post {
            headers: vec![("content-type", "application/x-www-form-urlencoded".to_owned())],
            body: form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into(),
        };
        let Answer { status, .. } = match kind {
            "webhook" => {
                let headers = vec![("content-type", "application/json".to_owned())];
                self.storage().post(target, Post { headers, body: message.into() }, PATIENCE).await?
            }
            "topic" => {
                let subject = "An owlake usage limit is breached";
                let fields = [
                    ("Action", "Publish"),
                    ("Version", "2010-03-31"),
                    ("TopicArn", target),
                    ("Subject", subject),
                    ("Message", &message),
                ];
                let caller = Caller { region: target.split(':').nth(3).map(str::to_owned), role: None };
                self.storage().call(SNS, &caller, form(&fields)).await?
            }
            _ => {
                let fields = [
                    ("Action", "PutMetricData"),
                    ("Version", "2010-08-01"),
                    ("Namespace", target),
                    ("MetricData.member.1.MetricName", "UsageLimitBreaches"),
                    ("MetricData.member.1.Value", "1"),
                    ("MetricData.member.1.Unit", "Count"),
                    ("MetricData.member.1.Dimensions.member.1.Name", "UsageLimitId"),
                    ("MetricData.member.1.Dimensions.member.1.Value", id),
                ];
                self.storage().call(CLOUDWATCH, &Caller::default(), form(&fields)).await?
            }
        };
        if !(200..300).contains(&status) {
            bail!(GenericInsufficientResources, "the answer was HTTP {status}");
        }
        Ok(())
    }
}
