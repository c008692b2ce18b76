//! What servers keep beside tables: documents, executions, the ledger and locks.

use chrono::Utc;
use itertools::Itertools;
use owlake_base::{BreachAction, Period, Unit};
use serde_json::json;

use super::*;
use crate::{ApiStore, Claim, DocumentKey, ExecutionKey, Ledger, Reservation, Spender, StoredExecution, UsageLimit};

async fn documents_change_only_from_what_was_read(place: &Place) {
    let catalog = place.open().unwrap();
    let key = |name: &str| DocumentKey { kind: "query", scope: "team".into(), name: name.into() };
    for name in ["b", "a", "B"] {
        assert!(catalog.swap_document(&key(name), None, Some(json!(name))).await.unwrap());
    }
    assert!(!catalog.swap_document(&key("a"), None, Some(json!(1))).await.unwrap());
    assert!(catalog.swap_document(&key("a"), Some(json!("a")), Some(json!("\0"))).await.unwrap());
    let found = catalog.documents_after(&key(""), 2).await.unwrap();
    assert_eq!(found, [("B".into(), json!("B")), ("a".into(), json!("\0"))]);
    assert_eq!(catalog.find_document("query", "b").await, Ok(Some(json!("b"))));
    catalog.drop_scope("team").await.unwrap();
    assert_eq!(catalog.document(&key("b")).await, Ok(None));
}

async fn a_token_belongs_to_one_execution(place: &Place) {
    let catalog = place.open().unwrap();
    let execution = |id: &str, token: Option<&str>, record| StoredExecution {
        id: id.into(),
        scope: "team".into(),
        token: token.map(Into::into),
        result_key: None,
        record,
    };
    for new in
        [execution("a", Some("t"), json!(1)), execution("b", None, json!(2)), execution("a", Some("t"), json!(3))]
    {
        assert_eq!(catalog.save_execution(new).await, Ok(None));
    }
    assert_eq!(catalog.save_execution(execution("c", Some("t"), json!(4))).await, Ok(Some(json!(3))));
    assert_eq!(catalog.execution(ExecutionKey::Id("b".into())).await, Ok(Some(json!(2))));
    assert_eq!(catalog.execution_ids("team", None, 10).await, Ok(vec![(2, "b".into()), (1, "a".into())]));
}

async fn earlier_versions_are_kept_newest_first(place: &Place) {
    let (catalog, first) = catalog_with_table(place, &[]).await;
    let second = first.revised(Utc::now());
    assert!(catalog.archive_and_replace_table(&first, second.clone()).await.unwrap());
    assert!(catalog.archive_and_replace_table(&second, second.revised(Utc::now())).await.unwrap());
    assert_eq!(catalog.archived_versions(&first).await.unwrap(), [second, first.clone()]);
    assert!(catalog.drop_archived_version(&first, 1).await.unwrap());
    assert_eq!(catalog.archived_versions(&first).await.unwrap(), [first]);
}

async fn two_processes_never_spend_past_a_limit_and_one_alerts(place: &Place) {
    let catalogs = [place.open().unwrap(), place.open().unwrap()];
    let (id, name, tags) = Default::default();
    let (unit, period, action) = (Unit::Requests, Period::Daily, BreachAction::Disable);
    let limit = UsageLimit { id, name, unit, amount: 10.0, period, action, cluster: None, tags };
    let claim = Claim { account: limit.account_at(Utc::now()), limit, needed: 1.0, spare: 0.0 };
    let attempts = catalogs.iter().cycle().take(30).map(|it| it.reserve(vec![claim.clone()], Spender::default()));
    let outcomes = futures::future::try_join_all(attempts).await.unwrap();
    assert_eq!(outcomes.iter().filter(|it| matches!(it, Reservation::Granted { .. })).count(), 10);

    let claimed = futures::future::try_join_all(catalogs.iter().map(Ledger::claim_alerts)).await.unwrap().concat();
    let (number, _) = claimed.into_iter().exactly_one().unwrap();
    catalogs[0].note_alerts(number, vec!["webhook".into()], true).await.unwrap();
    assert_eq!(catalogs[1].breaches().await.unwrap()[0].delivered, ["webhook"]);
    catalogs[0].refund(vec![(claim.account.clone(), 99.5)]).await.unwrap();
    assert_eq!(catalogs[1].balance(claim.account).await.unwrap().used, 0.0);
}

async fn a_lock_keeps_others_out_until_it_is_dropped(place: &Place) {
    let (one, other) = (place.open().unwrap(), place.open().unwrap());
    let lock = one.try_lock("report", "r", LockMode::Shared).await.unwrap().unwrap();
    assert!(other.try_lock("report", "r", LockMode::Exclusive).await.unwrap().is_none());
    assert!(other.try_lock("report", "s", LockMode::Exclusive).await.unwrap().is_some());
    drop(lock);
    let freed = async { while other.try_lock("report", "r", LockMode::Exclusive).await.unwrap().is_none() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), freed).await.unwrap();
}

on_both_stores!(
    documents_change_only_from_what_was_read,
    a_token_belongs_to_one_execution,
    earlier_versions_are_kept_newest_first,
    two_processes_never_spend_past_a_limit_and_one_alerts,
    a_lock_keeps_others_out_until_it_is_dropped,
);

#[tokio::test]
async fn postgres_is_named_while_it_is_down_and_used_again_when_it_is_back() {
    let place = Place::postgres();
    let (catalog, _) = catalog_with_table(&place, &[]).await;
    place.control("restart");
    assert_eq!(catalog.table_names(DEFAULT_DATABASE).await.unwrap(), ["t"]);
    place.control("stop");
    let error = catalog.databases().await.unwrap_err();
    assert!(
        error.code == ErrorCode::HiveMetastoreError && error.message.contains("the catalog at postgres://"),
        "{error}"
    );
    place.control("start");
    assert_eq!(catalog.table_names(DEFAULT_DATABASE).await.unwrap(), ["t"]);
}
