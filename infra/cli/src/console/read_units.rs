//! Counts what a piece of work reads from DynamoDB, by DynamoDB's own account of each call.

use std::cell::Cell;

use aws_sdk_dynamodb::config::interceptors::{
    AfterDeserializationInterceptorContextRef, BeforeSerializationInterceptorContextMut,
};
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use aws_sdk_dynamodb::operation::get_item::{GetItemInput, GetItemOutput};
use aws_sdk_dynamodb::operation::query::{QueryInput, QueryOutput};
use aws_sdk_dynamodb::operation::scan::{ScanInput, ScanOutput};
use aws_sdk_dynamodb::types::ReturnConsumedCapacity;
use tidegate_runtime::ports::Consistency;

use crate::ops::Deployment;

tokio::task_local! {
    static METER: Meter;
}

struct Meter {
    consistency: Consistency,
    units: Cell<f64>,
}

#[derive(Debug)]
struct Metering;

/// The same deployment, whose reads can be [`counted`].
pub fn metered(deployment: Deployment) -> Deployment {
    let config = deployment.aws.dynamodb().config().to_builder().interceptor(Metering).build();
    let aws = deployment.aws.with_dynamodb(aws_sdk_dynamodb::Client::from_conf(config));
    deployment.reached_through(aws)
}

/// Gives the read units that `work` took. Each of its reads has this consistency, whatever it asked for.
pub async fn counted<T>(consistency: Consistency, work: impl Future<Output = T>) -> (T, f64) {
    let meter = Meter { consistency, units: Cell::new(0.0) };
    METER.scope(meter, async { (work.await, METER.with(|it| it.units.get())) }).await
}

impl Intercept for Metering {
    fn name(&self) -> &'static str {
        "Metering"
    }

    fn modify_before_serialization(
        &self,
        context: &mut BeforeSerializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Ok(consistency) = METER.try_with(|it| it.consistency) else { return Ok(()) };
        macro_rules! ask {
            ($($input:ty),*) => {$(
                if let Some(input) = context.input_mut().downcast_mut::<$input>() {
                    input.consistent_read = Some(consistency == Consistency::Strong);
                    input.return_consumed_capacity = Some(ReturnConsumedCapacity::Total);
                }
            )*};
        }
        ask!(GetItemInput, QueryInput, ScanInput);
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Ok(output) = context.output_or_error() else { return Ok(()) };
        let consumed = (output.downcast_ref().and_then(GetItemOutput::consumed_capacity))
            .or(output.downcast_ref().and_then(QueryOutput::consumed_capacity))
            .or(output.downcast_ref().and_then(ScanOutput::consumed_capacity));
        let units = consumed.and_then(|it| it.capacity_units).unwrap_or(0.0);
        _ = METER.try_with(|it| it.units.set(it.units.get() + units));
        Ok(())
    }
}
