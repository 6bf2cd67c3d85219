//! The time and memory that `tidegate usage` takes for a month of many tenants.

use serde_json::{Value, json};
use tidegate::Bot;
use tidegate_cli::Stack;
use tidegate_core::RunId;
use tidegate_runtime::model::{Account, Day, EventId, Money};
use tidegate_runtime::store::{Totals, Usage};

use crate::cli::measure;

const DAYS: i64 = 30;
/// Stands for a tenant's number, in the item that is copied.
const NUMBER: &str = "xxxxxxxxxx";
const COST: Money = Money(123_457);

pub async fn run(tenants: u64) {
    let stack = Stack::builder(Bot::default()).ingress_only().start().await.unwrap();
    let first = Day::of(stack.deployment().backend.now()).plus(1 - DAYS);
    seed(&stack, first, tenants).await;
    let size = format!("{DAYS} days of {tenants} tenants");
    for by in ["tenant", "person", "customer", "day"] {
        let printed =
            measure(&stack, &format!("usage --by {by} --since {first} --json"), &size).await;
        let report: Value = serde_json::from_str(&printed).unwrap();
        let runs = report["rows"].as_array().unwrap().iter().map(|it| it["runs"].as_u64().unwrap());
        assert_eq!(runs.sum::<u64>(), tenants * DAYS as u64);
    }
    measure(&stack, &format!("usage --since {first}"), &size).await;
}

/// One run is written as a worker writes it. The rest are copies, put straight into the engine,
/// which takes seconds and not minutes.
async fn seed(stack: &Stack, first: Day, tenants: u64) {
    let (deployment, database) = (stack.deployment(), &stack.engines().database);
    let (table, model_day) = (&deployment.resources.usage_table, first.plus(-1));
    let account = Account {
        event: EventId::existing("any"),
        person: Some(format!("U{NUMBER}")),
        tenant: format!("slack:T{NUMBER}").parse().unwrap(),
        customer: format!("Customer {NUMBER}").parse().ok(),
        day: model_day,
    };
    let usage = Usage::of(&deployment.backend, deployment.deadline());
    usage.note_end(&account, RunId(1), Some(12_345)).await.unwrap();
    let totals = Totals::of(&deployment.backend, deployment.deadline());
    totals.close(&account, RunId(1), COST).await.unwrap();
    let scan = serde_json::from_value(json!({ "TableName": table })).unwrap();
    let model =
        database.scan(scan).unwrap().items.into_iter().flatten().find(|it| it.contains_key("ms"));
    let model = json!({ "TableName": table, "Item": model.unwrap() }).to_string();
    for day in (0..DAYS).map(|days| first.plus(days)) {
        let model = model.replace(&model_day.to_string(), &day.to_string());
        for tenant in 0..tenants {
            let put = serde_json::from_str(&model.replace(NUMBER, &format!("{tenant:010}")));
            database.put_item(put.unwrap()).unwrap();
        }
    }
}
