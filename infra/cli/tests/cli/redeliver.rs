//! `tidegate redeliver github`, against a stand-in for the two calls that GitHub documents for it.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_runtime::ports::{Clock, SystemClock};
use tidegate_tests::app::{App, Reply, Seen};
use tidegate_tests::github::{credentials, is_from_the_app};

use crate::{Ran, tidegate};

const PATH: &str = "/api/v3/app/hook/deliveries";
/// Neighbours up here are the same number to JavaScript.
const FIRST_ID: u64 = (1 << 53) + 1;

/// Each is a GUID, a status and its age in minutes, newest first. Its id follows from its place.
type Attempts = Vec<(String, u16, u64)>;

/// Gives `obstacles` to its first requests, where they are not None.
async fn github(attempts: Attempts, obstacles: Vec<Option<Reply>>) -> App {
    let item = |((guid, status, minutes), id): (&(String, u16, u64), u64)| {
        let time = humantime::format_rfc3339_seconds(
            (SystemClock.now() - Duration::from_secs(60 * minutes)).into(),
        );
        json!({
            "id": id, "guid": guid, "delivered_at": time.to_string(), "redelivery": false, "duration": 0.3,
            "status": if *status < 300 && *status > 0 { "OK" } else { "failed" }, "status_code": status,
            "event": "issues", "action": if id == FIRST_ID { Value::Null } else { "opened".into() },
            "installation_id": 7, "repository_id": null, "throttled_at": null,
        })
    };
    let (items, obstacles) = (
        Vec::from_iter(attempts.iter().zip(FIRST_ID..).map(item)),
        Mutex::new(obstacles.into_iter()),
    );
    App::start(move |seen| {
        if !is_from_the_app(seen) {
            return Reply::status(401);
        } else if let Some(obstacle) = obstacles.lock().unwrap().next().flatten() {
            return obstacle;
        } else if seen.method == "POST" {
            return Reply::json(json!({})).with_status(202);
        }
        let query = Value::from_iter(form_urlencoded::parse(
            seen.path.strip_prefix(PATH).unwrap().trim_start_matches('?').as_bytes(),
        ));
        let size: usize = query["per_page"].as_str().map_or(30, |it| it.parse().unwrap()).min(100);
        let start: usize = query["cursor"]
            .as_str()
            .map_or(0, |it| it.strip_prefix("v1=").unwrap().parse().unwrap());
        let link = |at: usize, rel| {
            format!("<http://127.0.0.1:1{PATH}?per_page={size}&cursor=v1%3D{at}>; rel=\"{rel}\"")
        };
        let links = [
            Some(link(0, "prev")),
            (start + size < items.len()).then(|| link(start + size, "next")),
        ];
        Reply::json(items.iter().skip(start).take(size).cloned().collect())
            .header("link", Vec::from_iter(links.into_iter().flatten()).join(", "))
    })
    .await
}

async fn redeliver(github: &App, flags: &str, credentials: &[(&str, &str)]) -> Ran {
    let url = format!("{}/api/v3", github.url);
    let words = Vec::from_iter(["redeliver", "github"].into_iter().chain(flags.split_whitespace()));
    tidegate(&words, &[credentials, &[("GITHUB_API_URL", &url)]].concat()).await
}

/// The place of each attempt that it was asked to send again.
fn sent_again(github: &App) -> Vec<u64> {
    let place = |it: &Seen| {
        Some(
            it.path.strip_prefix(PATH)?.strip_suffix("/attempts")?[1..].parse::<u64>().ok()?
                - FIRST_ID,
        )
    };
    github.seen.all().iter().filter_map(place).collect()
}

fn attempts(listed: &[(&str, u16, u64)]) -> Attempts {
    listed.iter().map(|(guid, status, minutes)| (guid.to_string(), *status, *minutes)).collect()
}

fn results(ran: &Ran) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let row =
        |it: &Value| format!("{} {}", it["guid"].as_str().unwrap(), it["result"].as_str().unwrap());
    report["deliveries"].as_array().unwrap().iter().map(row).collect()
}

#[tokio::test]
async fn each_event_that_no_attempt_delivered_is_sent_once_oldest_first_whatever_page_it_is_on() {
    let fine = |name: &'static str, minutes| {
        (0..150).map(move |number| (format!("{name}{number}"), 200, minutes))
    };
    let mut all = attempts(&[
        ("twice", 503, 1),
        ("mended", 200, 2),
        ("undone", 503, 3),
        ("silent", 0, 4),
        ("huge", 413, 5),
    ]);
    all.extend(fine("recent", 10));
    all.extend(attempts(&[
        ("mended", 503, 20),
        ("undone", 202, 21),
        ("twice", 401, 22),
        ("too old", 503, 90),
    ]));
    all.extend(fine("old", 100));
    let github = github(all, Vec::new()).await;

    let listed = redeliver(&github, "--since 1h --dry-run --json", &credentials()).await;
    assert_eq!(results(&listed), ["twice not_sent", "huge too_large", "silent not_sent"]);
    assert_eq!((listed.success, github.seen.count()), (true, 2));
    let ran = redeliver(&github, "--since 1h", &credentials()).await;
    assert!(
        ran.success && ran.stdout.contains("Sent again: 2.") && ran.stdout.contains("too large"),
        "{}",
        ran.stdout
    );
    assert_eq!(sent_again(&github), [0, 3]);
    assert_eq!(
        results(&redeliver(&github, "--dry-run --json", &credentials()).await)[0],
        "too old not_sent"
    );
}

#[tokio::test]
async fn rate_limits_and_faults_are_waited_out_and_one_refusal_does_not_end_the_rest() {
    let renews_at = (SystemClock.now().seconds() + 2).to_string();
    let used_up = Reply::status(403)
        .header("x-ratelimit-remaining", "0")
        .header("x-ratelimit-reset", renews_at);
    let slow_down = Reply::status(429).header("retry-after", "1");
    let obstacles = vec![
        Some(used_up),
        Some(Reply::status(502)),
        None,
        Some(Reply::status(422)),
        Some(slow_down),
    ];
    let github = github(attempts(&[("b", 503, 1), ("a", 503, 2)]), obstacles).await;
    let ran = redeliver(&github, "--json", &credentials()).await;
    assert_eq!(
        (results(&ran), sent_again(&github)),
        (vec!["a refused".into(), "b sent".into()], vec![1, 0, 0])
    );
    ran.assert_fails_saying("GitHub refused to send 1 again");
    assert_eq!(ran.stderr.matches("rate limiting").count(), 2);
}

#[tokio::test]
async fn a_missing_or_wrong_key_and_too_long_a_time_are_named() {
    let (github, [id, key]) = (github(Vec::new(), Vec::new()).await, credentials());
    redeliver(&github, "", &[id])
        .await
        .assert_fails_saying("set GITHUB_APP_ID and GITHUB_PRIVATE_KEY");
    redeliver(&github, "", &[id, (key.0, "key.pem")]).await.assert_fails_saying("whole text");
    redeliver(&github, "", &[(id.0, "78"), key]).await.assert_fails_saying("does not know the key");
    redeliver(&github, "--since 4d", &[id, key]).await.assert_fails_saying("3days");
    assert_eq!(
        redeliver(&github, "", &[id, key]).await.stdout,
        "No delivery has failed in that time."
    );
}
