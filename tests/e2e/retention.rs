//! What the local stack forgets, so that it can be left running.

use tidegate::Failure;
use tidegate_cli::local::retention::forget_all_but;
use tidegate_runtime::ports::{Item, Write};
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

#[tokio::test]
async fn only_the_newest_records_and_letters_are_kept_with_those_of_unfinished_events() {
    let rig = Rig::start(&[]).await;
    rig.probe.fail([(); 4].map(|()| Failure::permanent("broken")));
    for _ in 0..4 {
        rig.admit(&mention("T1")).await;
    }
    rig.settle().await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    let running = format!("event#{}", rig.probe.started.reaches(5).await[4].id());
    let events = &rig.backend().events;
    for (key, days) in
        [("event#newest", 99), ("event#next", 98), ("probe#live", 1), ("probe#expired", -1)]
    {
        let expiry = rig.now().seconds().saturating_add_signed(days * 24 * 3600);
        events
            .write(&Write::update(key, "SET expires_at = :at").value(":at", expiry))
            .await
            .unwrap();
    }

    forget_all_but(2, &rig.stack.engines().database, rig.deployment()).await.unwrap();
    let items = events.scan(None).await.unwrap().items;
    let mut keys = Vec::from_iter(items.iter().map(Item::key));
    let states = keys.extract_if(.., |it| it.starts_with("ticket#")).count();
    assert_eq!(states, 3, "two that have ended, and the one that is running");
    keys.sort_unstable();
    assert_eq!(keys, ["event#newest", "event#next", &running, "probe#live"]);
    assert_eq!(rig.dead_letter_count().await, 2);
    rig.settle().await;
    assert_eq!(rig.probe.started.count(), 5);
}
