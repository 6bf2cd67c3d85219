//! Adds up what the functions' calls would be billed, from the engine's consumed capacity.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use serde_json::Value;
use tidegate_runtime::ports::{Transport, TransportError};

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub write_units: f64,
    /// Without the sweeper's scans, which come by the clock.
    pub read_units: f64,
}

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<BTreeMap<String, Usage>>>);

struct Metered(Meter, Arc<dyn Transport>);

impl Meter {
    pub fn around(&self, engines: Arc<dyn Transport>) -> Arc<dyn Transport> {
        Arc::new(Metered(self.clone(), engines))
    }

    pub fn take(&self) -> Usage {
        self.take_by_key().into_values().fold(Usage::default(), |sum, it| Usage {
            write_units: sum.write_units + it.write_units,
            read_units: sum.read_units + it.read_units,
        })
    }

    /// By partition key. Batches of reads are under an empty one.
    pub fn take_by_key(&self) -> BTreeMap<String, Usage> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[async_trait]
impl Transport for Metered {
    async fn send(
        &self,
        mut request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let Self(Meter(usage), engines) = self;
        let target = request.headers()["x-amz-target"].to_str().unwrap();
        let is_write = target.ends_with("UpdateItem") || target.ends_with("DeleteItem");
        if !is_write && !target.ends_with("GetItem") && !target.ends_with("Query") {
            return engines.send(request, max_response_bytes).await;
        }
        // The engine does not check signatures.
        let mut body: Value = serde_json::from_slice(request.body()).unwrap();
        let key = body["Key"]["pk"]["S"]
            .as_str()
            .or(body["ExpressionAttributeValues"][":key"]["S"].as_str());
        let key = key.unwrap_or_default().to_owned();
        body["ReturnConsumedCapacity"] = "TOTAL".into();
        request.headers_mut().remove("content-length");
        let response =
            engines.send(request.map(|_| body.to_string().into()), max_response_bytes).await?;

        let consumed =
            serde_json::from_slice::<Value>(response.body()).unwrap()["ConsumedCapacity"].take();
        let units = consumed["CapacityUnits"].as_f64().or(consumed[0]["CapacityUnits"].as_f64());
        // A false condition reports nothing, and is charged as a write of its item, under 1 KB.
        let units = if response.status().is_success() {
            units.expect("the engine reports capacity")
        } else {
            1.0
        };
        let mut usages = usage.lock().unwrap();
        let usage = usages.entry(key).or_default();
        *(if is_write { &mut usage.write_units } else { &mut usage.read_units }) += units;
        Ok(response)
    }
}
