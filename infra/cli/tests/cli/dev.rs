use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tidegate_cli::ops::Client;
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::fixtures::{mention, path};
use tidegate_tests::port_of;
use tidegate_tests::process::{Process, let_children_hear_hang_ups};

use crate::{SECRET, Variables, on, spawn, tidegate};

async fn dev(arguments: &[&str], variables: Variables<'_>) -> (Process, String) {
    let mut process = spawn(&[&["dev", "--port", "0"], arguments].concat(), variables);
    let next_step = process.says("Next: tidegate send").await;
    (process, format!("http://127.0.0.1:{}", next_step.rsplit(' ').next().unwrap()))
}

#[tokio::test]
async fn the_demo_keeps_to_its_limits_and_accounts_for_every_event() {
    let report = tidegate(&["demo", "--json"], &[]).await.json();
    let (noisy, quiet) = (&report["tenants"]["slack:TNOISY"], &report["tenants"]["linear:quiet"]);
    assert!(noisy["rejected"].as_u64() > Some(0), "{report}");
    assert_eq!(quiet["rejected"], 0);
    for tenant in [noisy, quiet] {
        let [events, handled, faults] =
            ["events", "handled", "faults"].map(|it| tenant[it].as_u64().unwrap());
        assert!((events..=events + faults).contains(&(handled + faults)), "{report}");
    }
    assert!((Some(1)..=report["limit"].as_u64()).contains(&report["peak_in_flight"].as_u64()));
    assert!(report["peak_running"].as_u64() <= report["workers"].as_u64());
    let outage = &report["outage"];
    assert_eq!((&outage["handled"], &outage["dead_letters"]), (&outage["events"], &0.into()));
    assert!(outage["refused_calls"].as_u64() > Some(0), "{report}");
    assert_eq!(
        (&report["in_flight_at_end"], &report["tenant_counters_at_end"]),
        (&0.into(), &0.into())
    );
}

#[tokio::test]
async fn dev_rejects_drains_and_exits_0_on_a_signal() {
    let_children_hear_hang_ups();
    for signal in ["TERM", "INT", "HUP"] {
        let app = App::replying([Reply::status(200).after(Duration::from_secs(4))]).await;
        let settings = [("SLACK_TARGET", &*app.url), ("MAX_DETACHED_PER_TENANT", "5"), SECRET];
        let (mut dev, url) = dev(&[], &settings).await;
        assert!(
            dev.output().contains("in memory") && dev.output().contains(&format!("{url}/slack"))
        );
        let sent = on(&url, "send --tenant T7").await.stdout;
        let event = sent.strip_prefix("200\n").unwrap();
        assert!(on(&url, "events").await.stdout.contains(event));
        let status = on(&url, "status --json").await.json();
        assert_eq!(
            (&status["limit"], &status["in_flight"], &status["dead_letters"]),
            (&1024.into(), &1.into(), &0.into())
        );
        assert_eq!(
            (&status["tenants"][0]["tenant"], &status["tenants"][0]["in_flight"]),
            (&"slack:T7".into(), &1.into())
        );

        dev.signal(signal);
        dev.says("Draining").await;
        on(&url, "send").await.assert_fails_saying("busy");
        assert!(dev.exit().await.success());
        assert!(dev.output().contains(r#""outcome":"handled""#));
    }
}

#[tokio::test]
async fn under_json_the_first_line_has_the_port_though_warnings_are_logged_at_the_start() {
    let (mut dev, url) =
        dev(&["--json"], &[("MAX_DETACHD", "5"), ("WORKER_CONCURRENCY", "2000")]).await;
    dev.says(r#""level":"WARN""#).await;
    let first: Value = serde_json::from_str(&dev.stdout.all()[0]).unwrap();
    assert_eq!(
        (first["port"].to_string(), first["url"].as_str()),
        (port_of(&url).into(), Some(&*url))
    );
}

/// Linux alone has loopback addresses besides 127.0.0.1.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_another_host_it_listens_there_and_commands_still_find_it() {
    let (_dev, url) = dev(&["--host", "127.0.0.2"], &[]).await;
    let taken = std::net::TcpListener::bind(format!("127.0.0.2:{}", port_of(&url))).unwrap_err();
    assert_eq!(taken.kind(), std::io::ErrorKind::AddrInUse);
    assert_eq!(on(&url, "send --wait --json").await.json()["outcome"], "handled");
    tidegate(&["dev", "--host", "my.laptop"], &[]).await.assert_fails_saying("such as 0.0.0.0");
}

#[tokio::test]
async fn send_waits_for_the_outcome_and_says_how_the_event_stands_if_its_time_runs_out() {
    let app =
        App::replying([Reply::status(200).after(Duration::from_secs(1)), Reply::status(400)]).await;
    let (_dev, url) = dev(&[], &[("SLACK_TARGET", &*app.url), SECRET]).await;
    assert_eq!(on(&url, "send --wait --json").await.json()["outcome"], "handled");
    assert_eq!(on(&url, "status --json").await.json()["in_flight"], 0);
    assert!(on(&url, "send --wait").await.stdout.ends_with("\ndead-lettered"));
    on(&url, "pause").await;
    let paused =
        async || on(&url, "send --wait --timeout 1s").await.stderr.contains("not yet started");
    tidegate_tests::eventually("the pause", paused).await;
    on(&url, "block slack:T9").await;
    assert_eq!(on(&url, "send --tenant T9 --wait --json").await.json()["outcome"], "blocked");
}

#[tokio::test]
async fn send_signs_files_and_never_learns_a_secret_that_the_user_set() {
    let secret = [("LINEAR_WEBHOOK_SECRET", "mine")];
    let (mut dev, url) = dev(&[], &secret).await;
    let file = path("tests/fixtures/linear-agent-created.json");
    let send = ["send", file.to_str().unwrap(), "--local", port_of(&url)];
    tidegate(&send, &[]).await.assert_fails_saying("set LINEAR_WEBHOOK_SECRET");
    tidegate(&send, &[("LINEAR_WEBHOOK_SECRET", "other")])
        .await
        .assert_fails_saying("another secret");
    assert!(tidegate(&send, &secret).await.success);
    dev.says("event_seen").await;
    on(&url, "send no-such-sample").await.assert_fails_saying("slack-mention");
    assert!(on(&url, "status").await.stdout.contains("linear:"));
}

#[tokio::test]
async fn mistakes_are_named_and_the_exit_is_not_0() {
    let ran =
        tidegate(&["dev", "--port", "0"], &[("MAX_DETACHED", "0"), ("MAX_ATTEMPTS", "-1")]).await;
    ran.assert_fails_saying("MAX_DETACHED:");
    ran.assert_fails_saying("MAX_ATTEMPTS:");
    let (_socket, url) = closed_port();
    on(&url, "status").await.assert_fails_saying("start one with `tidegate dev");
}

#[tokio::test]
async fn under_chaos_every_accepted_event_is_handled_and_status_is_undisturbed() {
    let settings =
        [("HANDLER_TIMEOUT", "2s"), ("RETRY_BACKOFF", "1s"), ("MAX_ATTEMPTS", "10"), SECRET];
    let (mut dev, url) = dev(&["--chaos", "0.3", "--seed", "7"], &settings).await;
    let client = Client::new(&url, &settings.into_iter().collect()).unwrap();
    let deliveries = (0..20).map(async |_| client.deliver(&mention("T1")).await.unwrap().status());
    let accepted = join_all(deliveries).await.iter().filter(|status| **status == 200).count();
    for _ in 0..5 {
        assert_eq!(on(&url, "status --json").await.json()["limit"], 1024);
    }
    dev.signal("TERM");
    assert!(dev.exit().await.success());
    let count = |text| dev.output().matches(text).count();
    let may_have_run = accepted..=accepted + count("admission_unconfirmed");
    assert!(accepted > 0 && may_have_run.contains(&count("event_seen")), "{}", dev.output());
    assert!(["Fail", "Throttle", "Delay", "LoseReply"].iter().all(|fault| count(fault) > 0));
    tidegate(&["dev", "--chaos", "1.5"], &[]).await.assert_fails_saying("from 0 to 1");
}
