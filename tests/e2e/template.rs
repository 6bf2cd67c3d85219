use serde_json::{Value, json};
use tidegate_cli::local::engines::{queue_attributes, tables};
use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::platform::profiles;
use tidegate_runtime::ports::{Queue, Variables};
use tidegate_runtime::worker::Switchboard;
use tidegate_tests::template::{template, text};

use crate::settings::{described, parse};

fn variables() -> Value {
    template()["Globals"]["Function"]["Environment"]["Variables"].clone()
}

fn resource_behind(variable: &str) -> Value {
    template()["Resources"][variables()[variable]["!Ref"].as_str().unwrap()]["Properties"].clone()
}

#[test]
fn the_local_stacks_queues_and_tables_are_the_templates() {
    for queue in Queue::WORK.into_iter().chain([Queue::DeadLetters, Queue::Bells]) {
        let (mut deployed, local) = (resource_behind(queue.variable()), queue_attributes(queue));
        let deployed = deployed.as_object_mut().unwrap();
        // The poller sets visibility itself, and the engine has neither of the others.
        for name in ["VisibilityTimeout", "SqsManagedSseEnabled", "MaximumMessageSize"] {
            deployed.remove(name);
        }
        assert_eq!(deployed.len(), local.len(), "{queue}");
        for (name, value) in local {
            match name.as_str() {
                "RedrivePolicy" => {
                    assert_eq!(deployed["RedrivePolicy"]["maxReceiveCount"], Queue::MAX_RECEIVES)
                }
                name => assert_eq!(text(&deployed[name]), value, "{queue}"),
            }
        }
    }
    for (variable, _, keys) in tables() {
        let (table, schema) = (resource_behind(variable), keys.iter().zip(["HASH", "RANGE"]));
        let schema = schema.map(|(key, kind)| json!({ "AttributeName": key, "KeyType": kind }));
        let types = keys.iter().map(|key| json!({ "AttributeName": key, "AttributeType": "S" }));
        assert_eq!(table["KeySchema"], Value::from_iter(schema));
        assert_eq!(table["AttributeDefinitions"], Value::from_iter(types));
    }
    assert!(resource_behind("COUNTERS_TABLE")["TimeToLiveSpecification"].is_null());
    for table in
        ["EVENTS_TABLE", "BODIES_TABLE", "SCHEDULE_TABLE", "USAGE_TABLE"].map(resource_behind)
    {
        assert_eq!(table["TimeToLiveSpecification"]["AttributeName"], "expires_at");
    }
}

#[test]
fn a_message_that_no_worker_can_take_is_redriven_before_it_expires() {
    let longest_run = template()["Parameters"]["WorkerTimeout"]["MaxValue"].as_u64().unwrap();
    for queue in Queue::INTAKE {
        let kept_for = resource_behind(queue.variable())["MessageRetentionPeriod"].as_u64();
        assert!(kept_for > Some(longest_run * u64::from(Queue::MAX_RECEIVES)), "{queue}");
    }
}

#[test]
fn the_templates_defaults_are_valid_and_are_the_codes() {
    let (template, variables) = (template(), variables());
    let deployed = variables.as_object().unwrap().iter().map(|(name, value)| {
        let parameter = &template["Parameters"]
            [value["!Ref"].as_str().or(value["!If"][2]["!Ref"].as_str()).unwrap_or_default()];
        (name, text(&parameter["Default"]))
    });
    let (deployed, _) =
        Settings::load(&Variables::from_iter(deployed), Purpose::Maintenance).unwrap();
    // The one that the template must set, to a value of its own.
    let built_in = parse(&[("WORKER_TIMEOUT", "330")]).unwrap();
    assert_eq!(described(&deployed), described(&built_in));
}

#[test]
fn the_template_holds_no_secret_reserves_no_concurrency_and_grants_no_wildcard() {
    assert!(
        profiles()
            .flat_map(|it| [&[it.variables.secret], it.credentials()].concat())
            .all(|name| variables()[name].is_null())
    );
    let whole = template().to_string();
    assert!(!whole.contains("ReservedConcurrentExecutions") && !whole.contains('*'));
}

#[test]
fn every_work_queue_has_its_invocations_and_every_route_may_invoke_the_ingress() {
    let events = |function: &str| template()["Resources"][function]["Properties"]["Events"].clone();
    for trigger in events("Worker").as_object().unwrap().values().map(|it| &it["Properties"]) {
        let is_its_queue = |queue: &Queue| {
            trigger["Queue"]["!GetAtt"]
                == format!("{}.Arn", text(&variables()[queue.variable()]["!Ref"]))
        };
        let queue = Queue::WORK.into_iter().find(is_its_queue).unwrap();
        // With no maximum, Lambda's own is 1,250.
        assert_eq!(
            trigger["ScalingConfig"]["MaximumConcurrency"]["!If"][2].as_u64().unwrap_or(1250),
            queue.most_invocations() as u64
        );
    }
    assert_eq!(events("Worker").as_object().unwrap().len(), Queue::WORK.len());
    // SAM widens no other greedy variable in the permission that it writes.
    assert_eq!(events("Ingress")["Posts"]["Properties"]["Path"], "/{proxy+}");
}

#[test]
fn connectors_have_a_function_of_their_own_that_outlasts_a_poll() {
    let function = &template()["Resources"]["Switchboard"]["Properties"];
    assert_eq!(function["Timeout"], Switchboard::TIMEOUT.as_secs());
    assert_eq!(function["Events"]["Connect"]["Properties"]["Path"], "/connect/{proxy+}");
}

#[test]
fn the_slack_manifest_subscribes_to_stops() {
    let manifest =
        std::fs::read(tidegate_tests::fixtures::path("infra/slack-manifest.yaml")).unwrap();
    let manifest: Value = serde_norway::from_slice(&manifest).unwrap();
    let events = manifest["settings"]["event_subscriptions"]["bot_events"].as_array().unwrap();
    assert!(events.contains(&"agent_session_stopped".into()));
}
