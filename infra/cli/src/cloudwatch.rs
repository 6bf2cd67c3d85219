//! A stack's log group, on AWS or in the local stack.

use std::ops::RangeInclusive;
use std::sync::{Arc, Once};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_cloudwatchlogs::config::interceptors::BeforeDeserializationInterceptorContextRef;
use aws_sdk_cloudwatchlogs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_cloudwatchlogs::error::BoxError;
use aws_sdk_cloudwatchlogs::types::FilteredLogEvent;
use aws_sdk_cloudwatchlogs::{Client, config};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::{CallError, Clock, SystemClock};

use crate::ops::{Deployment, Hosting, LogEntry, LogGroup, LogPage};
use crate::output::{age, tell};

pub const ENDPOINT_VARIABLE: &str = "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS";
/// CloudWatch gives the newest first only from the start of 2024.
const EARLIEST: Timestamp = Timestamp(1_704_067_200_000);

const SKEW_THAT_MATTERS: Duration = Duration::from_secs(10);

struct CloudWatch {
    client: Client,
    group: String,
}

pub fn with_logs(mut deployment: Deployment) -> Deployment {
    let config = config::Builder::from(deployment.aws.config())
        .retry_config(RetryConfig::disabled())
        .interceptor(ClockCheck(Once::new()));
    let found = match &deployment.hosting {
        Hosting::Aws { log_group, .. } => log_group.clone().map(|group| (config, group)),
        Hosting::Local => {
            let endpoint = deployment.variables.get(ENDPOINT_VARIABLE);
            endpoint.map(|url| (config.endpoint_url(url), "local".into()))
        }
    };
    deployment.logs = found.map(|(config, group)| {
        Arc::new(CloudWatch { client: Client::from_conf(config.build()), group }) as _
    });
    deployment
}

#[async_trait]
impl LogGroup for CloudWatch {
    async fn page(
        &self,
        pattern: &str,
        during: &RangeInclusive<Timestamp>,
        token: Option<&str>,
    ) -> Result<LogPage, CallError> {
        let page = (self.client.filter_log_events())
            .log_group_name(&self.group)
            .set_filter_pattern((!pattern.is_empty()).then(|| pattern.into()))
            .start_time(EARLIEST.max(*during.start()).0 as i64)
            .end_time(EARLIEST.max(*during.end()).0 as i64)
            .start_from_head(false)
            .set_next_token(token.map(str::to_owned))
            .send()
            .await?;
        let entry = |event: FilteredLogEvent| {
            let at = Timestamp(event.timestamp?.try_into().ok()?);
            Some(LogEntry { id: event.event_id, at, text: event.message? })
        };
        let entries = page.events.into_iter().flatten().filter_map(entry).collect();
        Ok(LogPage { entries, next: page.next_token })
    }
}

/// Logs are asked for by this machine's clock, and AWS takes calls from one that is minutes out.
#[derive(Debug)]
struct ClockCheck(Once);

impl Intercept for ClockCheck {
    fn name(&self) -> &'static str {
        "ClockCheck"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let date = context.response().headers().get("date");
        let Some(date) = date.and_then(|it| httpdate::parse_http_date(it).ok()) else {
            return Ok(());
        };
        let (theirs, ours) = (Timestamp::from(date), SystemClock.now());
        let skew = ours.since(theirs).max(theirs.since(ours));
        if skew > SKEW_THAT_MATTERS {
            let warning = format!(
                "warning: this machine's clock is {} from AWS's, so new events may be late or missing.",
                age(skew)
            );
            self.0.call_once(|| tell(warning));
        }
        Ok(())
    }
}
