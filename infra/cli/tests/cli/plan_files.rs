//! `plan export`, `plan apply` and `plan assign --file`.

use serde_json::json;
use tidegate_tests::port_of;
use tidegate_tests::rig::Rig;

use crate::{Ran, on, tidegate};

/// Runs a command, given as words, with a file of this text as its last.
async fn with_file(url: &str, words: &str, text: &str) -> Ran {
    let path = format!("{}/plans-{}.csv", env!("CARGO_TARGET_TMPDIR"), fastrand::u64(..));
    std::fs::write(&path, text).unwrap();
    let arguments = Vec::from_iter(words.split(' ').chain([&*path, "--local", port_of(url)]));
    let ran = tidegate(&arguments, &[]).await;
    std::fs::remove_file(&path).unwrap();
    ran
}

/// Without its header, or the empty cells at the ends of its rows.
async fn exported(url: &str) -> String {
    let printed = on(url, "plan export").await.stdout;
    Vec::from_iter(printed.lines().skip(1).map(|it| it.trim_end_matches(','))).join(" ")
}

#[tokio::test]
async fn an_export_changes_nothing_on_its_own_stack_and_reproduces_it_on_an_empty_one() {
    let rig = Rig::ingress_only(&[]).await;
    let url = rig.stack.url();
    let empty = on(url, "plan export").await.stdout;
    assert!(with_file(url, "plan apply", &empty).await.stdout.contains("nothing to change"));
    for words in [
        "plan set gold --weight 4 --running 0 --backlog 9 --rate 100/15m --spend 500/month \
         --event-spend 0.000001 --person-spend none --person-rate 0 --person-running 2",
        "plan set default --spend 20/day",
        "plan set -- -bare",
        "plan set old",
        "plan assign gold slack:T2 slack:T1 --customer =SUM(A1)",
        "plan assign default slack:T3 --customer '=a;b,\"c\"",
        "plan assign old slack:T4",
        "plan remove old",
        "limit set slack:T5 3",
    ] {
        let words = Vec::from_iter(["--local", port_of(url)].into_iter().chain(words.split(' ')));
        assert!(tidegate(&words, &[]).await.success, "{words:?}");
    }
    let expected = ",'-bare ,default,,,,,,20/day ,gold,,4,0,9,100/15m,500/month,0.000001,none,none,2 \
        ,old,,removed slack:T1,gold,'=SUM(A1) slack:T2,gold,'=SUM(A1) \
        slack:T3,default,\"''=a;b,\"\"c\"\"\" slack:T4,old";
    assert_eq!(exported(url).await, expected);
    for words in ["plan export", "plan export --json"] {
        let (file, other) = (on(url, words).await.stdout, Rig::ingress_only(&[]).await);
        assert_eq!(
            with_file(url, "plan apply --prune --json", &file).await.json(),
            json!({ "dry_run": false, "plans": [], "tenants": [] })
        );
        assert!(with_file(other.stack.url(), "plan apply", &file).await.success);
        assert_eq!(exported(other.stack.url()).await, expected, "{words}");
        let membership = on(other.stack.url(), "plan of slack:T1 --json").await.json();
        assert_eq!(membership["customer"], "=SUM(A1)");
    }
}

#[tokio::test]
async fn what_a_file_does_not_name_stays_unless_it_is_pruned() {
    let rig = Rig::ingress_only(&[]).await;
    let url = rig.stack.url();
    on(url, "plan set gold --weight 4 --running 2").await;
    on(url, "plan set free").await;
    on(url, "plan assign free slack:T1 slack:T2 --customer Heron").await;
    let (before, file) = (exported(url).await, "plan,tenant,weight\ngold,,5\nGold,slack:t1,\n");
    assert_eq!(
        with_file(url, "plan apply --dry-run --prune", file).await.stdout,
        "remove plan free\nchange plan gold: weight 4 -> 5, running 2 -> unset\n\
         change slack:t1: plan free -> gold\n\
         change slack:T2: plan free -> default, customer \"Heron\" -> none\nThat is 2 plans and 2 tenants."
    );
    assert_eq!(exported(url).await, before);

    with_file(url, "plan apply", file).await;
    assert_eq!(exported(url).await, ",free ,gold,,5 slack:t1,gold,Heron slack:T2,free,Heron");
    // A billing system's file has no place for plans, so it removes none.
    let billed = "Subscriptions, 2027\nRate;Plan;Customer;Tenant;Seats\n49;Free;;slack:T1;3\n";
    with_file(url, "plan apply --prune", billed).await;
    assert_eq!(exported(url).await, ",free ,gold,,5 slack:T1,free");
    with_file(url, "plan apply --prune", file).await;
    assert_eq!(exported(url).await, ",gold,,5 slack:t1,gold");
}

#[tokio::test]
async fn a_file_is_checked_whole_before_anything_changes() {
    let rig = Rig::ingress_only(&[]).await;
    let url = rig.stack.url();
    on(url, "plan set gold").await;
    let rows = (1..=300).map(|it| format!("\"Heron, {it}\",slack:T{it},gold\r\n"));
    let list = format!("\u{feff}Our customers\r\nName,Tenant,Plan\r\n{}", String::from_iter(rows));
    let (assign, apply) = ("plan assign gold --file", "plan apply");
    let long = format!("Late,slack:T{},gold", "1".repeat(3000));
    for (words, last, said) in [
        (assign, "Late,T301,gold", "line 303"),
        (apply, "Late,T301,gold", "line 303"),
        (assign, &long, "too long for a tenant"),
        (apply, &long, "too long for a tenant"),
        (assign, "Late,slack:T301,default", "use `tidegate plan apply`"),
        (apply, "Late,slack:T301,glod", "there is no plan named glod"),
        (apply, "Late,slack:t1,default", "two plans"),
    ] {
        with_file(url, words, &format!("{list}{last}\r\n")).await.assert_fails_saying(said);
    }
    let plans = String::from_iter((1..=30).map(|it| format!("p{it},1\n")));
    let too_many = with_file(url, apply, &format!("plan,weight\n{plans}")).await;
    too_many.assert_fails_saying("31 plans");
    assert_eq!(exported(url).await, ",gold");

    assert_eq!(with_file(url, assign, &list).await.stdout, "300 tenants are now on the plan gold.");
    assert!(with_file(url, apply, &list).await.stdout.contains("nothing to change"));
}
