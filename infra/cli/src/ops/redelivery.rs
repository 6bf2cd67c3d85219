//! Asks GitHub which of an app's deliveries failed, and has it send them again.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::header::LINK;
use http::{Method, Response, StatusCode};
use serde::{Deserialize, Serialize};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::platform::{GitHubApp, github_rate_limit_wait};
use tidegate_runtime::ports::{Clock, SystemClock, Transport, Transports, Variables};

/// GitHub can send a delivery again for so long.
pub const KEPT_FOR: Duration = Duration::from_secs(3 * 24 * 3600);
/// GitHub allows about 180 redeliveries in a minute.
pub const PACE: Duration = Duration::from_millis(350);

const DELIVERIES: &str = "/app/hook/deliveries";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE_BYTES: usize = 4 << 20;
/// For each request, whether it meets a rate limit or a fault.
const TRIES: u32 = 6;
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// One attempt to deliver an event. All that are for one event have the same `guid`.
#[derive(Clone, Deserialize, Serialize)]
pub struct Delivery {
    /// It is past what JavaScript can hold as a number, so it is not printed.
    #[serde(skip_serializing)]
    id: u64,
    pub guid: String,
    pub delivered_at: String,
    pub event: String,
    pub action: Option<String>,
    /// 0 if there was no answer.
    pub status_code: u16,
}

pub struct Deliveries<'a> {
    app: GitHubApp,
    transport: std::sync::Arc<dyn Transport>,
    /// Is told of each wait for a rate limit.
    on_wait: &'a dyn Fn(Duration),
}

impl Delivery {
    /// It would be refused again.
    pub fn is_too_large(&self) -> bool {
        self.status_code == StatusCode::PAYLOAD_TOO_LARGE
    }

    fn time(&self) -> Result<Timestamp> {
        let time = humantime::parse_rfc3339(&self.delivered_at)
            .context("GitHub gave a time that is not in UTC")?;
        Ok(time.into())
    }
}

impl<'a> Deliveries<'a> {
    pub fn new(variables: &Variables, on_wait: &'a dyn Fn(Duration)) -> Result<Self> {
        let app = GitHubApp::required(variables).map_err(anyhow::Error::msg)?;
        Ok(Self {
            app,
            transport: Transports::new(variables).map_err(anyhow::Error::msg)?.outbound,
            on_wait,
        })
    }

    /// The latest attempt for each event that none has delivered, in the order of their first attempts.
    /// `on_page` is told how many more have been read.
    pub async fn failed_since(
        &self,
        since: Timestamp,
        on_page: impl Fn(u64),
    ) -> Result<Vec<Delivery>> {
        // By GUID, with the first attempt's place in the list. None is for one that has succeeded.
        let mut events = HashMap::<String, Option<(usize, Delivery)>>::new();
        let (mut cursor, mut place) = (None, 0);
        loop {
            let (page, next) = self.page(cursor.as_deref()).await?;
            on_page(page.len() as u64);
            // The newest come first.
            let mut is_past = page.is_empty();
            for attempt in page {
                is_past = attempt.time()? < since;
                place += 1;
                if (200..300).contains(&attempt.status_code) {
                    events.insert(attempt.guid, None);
                } else if !is_past
                    && let Some((first, _)) =
                        events.entry(attempt.guid.clone()).or_insert(Some((place, attempt)))
                {
                    *first = place;
                }
            }
            if is_past || next.is_none() {
                let mut failed = Vec::from_iter(events.into_values().flatten());
                failed.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
                return Ok(failed.into_iter().map(|(_, latest)| latest).collect());
            }
            ensure!(next != cursor, "GitHub gave the same page twice");
            cursor = next;
        }
    }

    /// Gives GitHub's answer, which may be a refusal of this one alone.
    pub async fn send_again(&self, delivery: &Delivery) -> Result<StatusCode> {
        let path = format!("{DELIVERIES}/{}/attempts", delivery.id);
        Ok(self.call(Method::POST, &path).await?.status())
    }

    /// Only the cursor is taken from the link, so that the app's JWT goes to no other address.
    async fn page(&self, cursor: Option<&str>) -> Result<(Vec<Delivery>, Option<String>)> {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("per_page", "100")
            .extend_pairs(cursor.map(|it| ("cursor", it)))
            .finish();
        let response = self.call(Method::GET, &format!("{DELIVERIES}?{query}")).await?;
        let status = response.status();
        ensure!(
            status.is_success(),
            "GitHub answered {status} when asked for the deliveries: check GITHUB_APP_ID and GITHUB_API_URL, and that the app has a webhook"
        );
        let page = serde_json::from_slice(response.body())
            .context("GitHub's answer is no list of deliveries")?;
        let Some(links) = response.headers().get(LINK) else { return Ok((page, None)) };
        let links = parse_link_header::parse_with_rel(links.to_str()?)
            .context("GitHub's Link header cannot be read")?;
        let cursor_in = |link: &parse_link_header::Link| {
            let mut pairs = form_urlencoded::parse(link.uri.query()?.as_bytes());
            Some(pairs.find(|(name, _)| name == "cursor")?.1.into_owned())
        };
        Ok((page, links.get("next").and_then(cursor_in)))
    }

    /// A redelivery that is asked for twice is a duplicate at the gate, so every call may be repeated.
    async fn call(&self, method: Method, path: &str) -> Result<Response<Bytes>> {
        let mut failure = anyhow!("GitHub goes on rate limiting");
        for tries in 0..TRIES {
            let request = self
                .app
                .request(method.clone(), path, SystemClock.now())
                .map_err(|it| anyhow!("{it}"))?;
            let sent =
                tokio::time::timeout(TIMEOUT, self.transport.send(request, MAX_PAGE_BYTES)).await;
            let wait = match sent.map_err(anyhow::Error::from).and_then(|it| Ok(it?)) {
                Ok(response) => match github_rate_limit_wait(&response, SystemClock.now()) {
                    Some(wait) => {
                        (self.on_wait)(wait);
                        wait.max(SHORTEST_WAIT)
                    }
                    None if response.status() == StatusCode::UNAUTHORIZED => {
                        bail!(
                            "GitHub does not know the key: check GITHUB_APP_ID, GITHUB_PRIVATE_KEY and this machine's clock"
                        )
                    }
                    None if !response.status().is_server_error() => return Ok(response),
                    None => {
                        failure = anyhow!("GitHub answered {}", response.status());
                        PACE * (1 << tries)
                    }
                },
                Err(error) => {
                    failure = error.context("cannot reach GitHub");
                    PACE * (1 << tries)
                }
            };
            if tries + 1 < TRIES {
                tokio::time::sleep(wait).await;
            }
        }
        Err(failure)
    }
}
