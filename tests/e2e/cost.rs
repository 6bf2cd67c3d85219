use tidegate::{Bot, Failure};
use tidegate_runtime::store::Change;
use tidegate_runtime::worker::Worker;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{edited, mention};
use tidegate_tests::meter::Meter;
use tidegate_tests::rig::{Rig, Settings, instance};

/// No sweeper runs, since it can race a worker to an empty tenant item and add a delete of its own.
struct Metered(Rig, Meter);

impl Metered {
    async fn start(settings: Settings<'_>) -> Self {
        let meter = Meter::default();
        let tap = meter.clone();
        let rig = Rig::build(None, settings, |builder| {
            builder.ingress_only().interpose(move |engines| tap.around(engines))
        });
        Self(rig.await, meter)
    }

    /// A mention of a kilobyte, in a workspace whose id is as long as Slack's are.
    async fn admit(&self) {
        let text = String::from_iter(std::iter::repeat_with(fastrand::alphabetic).take(500));
        self.0
            .admit(&edited(&mention("T0123456789"), |it| it["event"]["text"] = text.into()))
            .await;
    }

    async fn work(&self, result: Result<(), Failure>) {
        let bot = Bot::new(move |_| std::future::ready(result.clone()));
        let worker =
            instance(self.0.deployment(), bot, |engines| self.1.around(engines), Worker::new);
        self.0.work_with(&worker).await;
    }

    async fn write_units(&self) -> f64 {
        assert_eq!((self.0.in_flight().await, self.0.tenants().await), (0, vec![]));
        self.1.take().write_units
    }
}

async fn units_for_one(settings: Settings<'_>, result: Result<(), Failure>) -> f64 {
    let stack = Metered::start(settings).await;
    stack.admit().await;
    stack.work(result).await;
    stack.write_units().await
}

#[tokio::test]
async fn an_event_that_need_not_wait_costs_the_same_under_any_limits() {
    for settings in [
        &[][..],
        &[("MAX_RUNNING_PER_TENANT", "2")],
        &[("MAX_DETACHED", "1"), ("MAX_DETACHED_PER_TENANT", "1")],
        &[("MAX_DETACHED", "10240"), ("MAX_DETACHED_PER_TENANT", "10240")],
        &[("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "1ms")],
    ] {
        assert_eq!(units_for_one(settings, Ok(())).await, 19.0, "under {settings:?}");
    }
}

#[tokio::test]
async fn with_no_shares_and_no_ceiling_it_costs_three_fewer() {
    assert_eq!(units_for_one(&[("BACKLOG_SHARES", "off")], Ok(())).await, 16.0);
}

#[tokio::test]
async fn an_event_that_waits_in_line_costs_five_more() {
    let stack = Metered::start(&[]).await;
    stack.0.change(Change::Pause(None, true)).await;
    stack.admit().await;
    stack.work(Ok(())).await;
    stack.0.deployment().change(Change::Pause(None, false)).await.unwrap();
    eventually("its end", async || {
        stack.work(Ok(())).await;
        stack.0.in_flight().await == 0
    })
    .await;
    assert_eq!(stack.write_units().await, 24.0);
}

#[tokio::test]
async fn a_dead_letter_with_a_long_error_adds_at_most_five_units() {
    assert!(units_for_one(&[], Err(Failure::permanent("x".repeat(5000)))).await <= 24.0);
}

#[tokio::test]
async fn a_rate_costs_two_more_write_units_when_its_window_opens() {
    assert_eq!(units_for_one(&[("TENANT_RATE", "9/d")], Ok(())).await, 21.0);
}
