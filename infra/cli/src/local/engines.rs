//! DynamoDB, SQS and a log group, embedded and in memory, served on 127.0.0.1.
//!
//! A test holds the tables and queues made here equal to those in `template.yaml`.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
    TimeToLiveSpecification,
};
use aws_sdk_sqs::types::QueueAttributeName;
use hyper_util::rt::TokioIo;
use rustack_sqs_core::config::SqsConfig;
use rustack_sqs_core::provider::RustackSqs;
use rustack_sqs_http::service::{SqsHttpConfig, SqsHttpService};
use serde_json::json;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::ports::{Item, Queue, Transports, Variables};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::log_buffer::LogBuffer;
use super::oldest_first::OldestFirst;
use crate::cloudwatch::ENDPOINT_VARIABLE;

const REGION: &str = "us-east-1";
const ACCOUNT: &str = "000000000000";
/// The embedded queue's limit. SQS takes four times as much.
const MESSAGE_BYTES: usize = 256 << 10;

/// Dropping it stops the engines.
pub struct Engines {
    /// All that a function or an SDK needs to reach the engines, and nothing else.
    pub variables: Variables,
    pub aws: Aws,
    pub database: dynoxide::Database,
    /// Empty until a tracing subscriber gives it lines.
    pub logs: LogBuffer,
    _servers: JoinSet<()>,
}

/// Each table's variable, name and key attributes.
pub fn tables() -> [(&'static str, &'static str, &'static [&'static str]); 5] {
    [
        ("COUNTERS_TABLE", "counters", &[Item::KEY]),
        ("EVENTS_TABLE", "events", &[Item::KEY]),
        ("BODIES_TABLE", "bodies", &[Item::KEY]),
        ("SCHEDULE_TABLE", "schedule", &[Item::KEY, Item::SORT_KEY]),
        ("USAGE_TABLE", "usage", &[Item::KEY, Item::SORT_KEY]),
    ]
}

pub fn queue_attributes(queue: Queue) -> HashMap<QueueAttributeName, String> {
    const DAY: u32 = 24 * 3600;
    let retention_seconds = match queue {
        Queue::DeadLetters => 14 * DAY,
        Queue::Parked => 4 * DAY,
        Queue::Main | Queue::Express | Queue::Stops => 6 * DAY,
        Queue::Runs | Queue::Steps => DAY,
        Queue::Bells => 60,
    };
    let retention = retention_seconds.to_string();
    let mut attributes = HashMap::from([(QueueAttributeName::MessageRetentionPeriod, retention)]);
    if queue.is_fifo() {
        attributes.extend([
            (QueueAttributeName::FifoQueue, "true".to_owned()),
            (QueueAttributeName::DeduplicationScope, "messageGroup".to_owned()),
            (QueueAttributeName::FifoThroughputLimit, "perMessageGroupId".to_owned()),
        ]);
    }
    if Queue::INTAKE.contains(&queue) {
        let target = format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}.fifo", Queue::DeadLetters);
        let policy =
            json!({ "deadLetterTargetArn": target, "maxReceiveCount": Queue::MAX_RECEIVES });
        attributes.insert(QueueAttributeName::RedrivePolicy, policy.to_string());
    }
    attributes
}

impl Engines {
    pub async fn start() -> Result<Self> {
        let dynamodb = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let sqs = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        // Not the gate's port, which may be tunnelled to the internet.
        let cloudwatch = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut variables = Variables::from_iter([
            ("AWS_REGION", REGION.to_owned()),
            ("AWS_ACCESS_KEY_ID", "local".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "local".to_owned()),
            ("AWS_SESSION_TOKEN", String::new()),
            ("AWS_ENDPOINT_URL_DYNAMODB", format!("http://{}", dynamodb.local_addr()?)),
            ("AWS_ENDPOINT_URL_SQS", format!("http://{}", sqs.local_addr()?)),
            (ENDPOINT_VARIABLE, format!("http://{}", cloudwatch.local_addr()?)),
            ("QUEUE_MESSAGE_BYTES", MESSAGE_BYTES.to_string()),
        ]);
        let database = dynoxide::Database::memory()?;
        let mut servers = JoinSet::new();
        servers.spawn(dynoxide::server::serve_on(dynamodb, database.clone()));
        servers.spawn(serve_sqs(sqs.local_addr()?.port(), sqs));
        let logs = LogBuffer::default();
        let routes = logs.clone().routes();
        servers.spawn(async { _ = axum::serve(cloudwatch, routes).await });

        let transport = Transports::new(&variables).map_err(anyhow::Error::msg)?.aws;
        let aws = Aws::from_variables(&variables, transport).map_err(anyhow::Error::msg)?;
        for (variable, name, keys) in tables() {
            create_table(&aws, name, keys).await?;
            variables.set(variable, name);
        }
        // The others' redrive policies name the dead-letter queue.
        for queue in [Queue::DeadLetters, Queue::Bells].into_iter().chain(Queue::WORK) {
            let suffix = if queue.is_fifo() { ".fifo" } else { "" };
            let request = aws.sqs().create_queue().queue_name(format!("{queue}{suffix}"));
            let created = request.set_attributes(Some(queue_attributes(queue))).send().await?;
            variables.set(queue.variable(), created.queue_url.context("a queue has no URL")?);
        }
        Ok(Self { variables, aws, database, logs, _servers: servers })
    }
}

async fn create_table(aws: &Aws, name: &str, keys: &[&str]) -> Result<()> {
    let mut table =
        aws.dynamodb().create_table().table_name(name).billing_mode(BillingMode::PayPerRequest);
    for (key, key_type) in keys.iter().zip([KeyType::Hash, KeyType::Range]) {
        let attribute = AttributeDefinition::builder()
            .attribute_name(*key)
            .attribute_type(ScalarAttributeType::S);
        let element = KeySchemaElement::builder().attribute_name(*key).key_type(key_type);
        table = table.attribute_definitions(attribute.build()?).key_schema(element.build()?);
    }
    table.send().await?;
    // A counter has no such attribute.
    let expiry = TimeToLiveSpecification::builder().attribute_name(Item::EXPIRY).enabled(true);
    let request = aws.dynamodb().update_time_to_live().table_name(name);
    request.time_to_live_specification(expiry.build()?).send().await?;
    Ok(())
}

async fn serve_sqs(port: u16, mut listener: TcpListener) {
    let provider = RustackSqs::new(SqsConfig {
        skip_signature_validation: true,
        default_region: REGION.into(),
        account_id: ACCOUNT.into(),
        host: Ipv4Addr::LOCALHOST.to_string(),
        port,
    });
    let config = SqsHttpConfig {
        skip_signature_validation: true,
        region: REGION.into(),
        credential_provider: None,
    };
    let service = SqsHttpService::new(Arc::new(OldestFirst::new(provider)), config);
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let http = hyper::server::conn::http1::Builder::new();
        connections.spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
        while connections.try_join_next().is_some() {}
    }
}
