//! The CLI's time and memory with many dead letters.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use futures::{StreamExt, stream};
use tidegate::{Adapter, Bot, Failure};
use tidegate_cli::Stack;
use tidegate_runtime::store::Shelf;
use tidegate_tests::fixtures::{edited, mention};

use crate::cli::measure;

const LETTERS: u32 = 10_000;
const TENANTS: u32 = 10;
const BODY_BYTES: usize = 10_000;

static IS_MENDED: AtomicBool = AtomicBool::new(false);
static HANDLED: AtomicU32 = AtomicU32::new(0);

pub async fn run() {
    let bot = Bot::new(async |_| {
        let result =
            if IS_MENDED.load(SeqCst) { Ok(()) } else { Err(Failure::permanent("broken")) };
        result.inspect(|()| _ = HANDLED.fetch_add(1, SeqCst))
    });
    let stack = Stack::builder(bot).start().await.unwrap();
    let send = async |number| {
        let body = edited(&mention(&format!("T{}", number % TENANTS)), |it| {
            it["padding"] = "x".repeat(BODY_BYTES).into()
        })
        .body;
        while stack.deliver(Adapter::Slack, body.clone()).await.unwrap().status() != 200 {
            stack.settle().await.unwrap();
        }
    };
    stream::iter(0..LETTERS).for_each_concurrent(4, send).await;
    stack.settle().await.unwrap();
    IS_MENDED.store(true, SeqCst);

    let size = format!("{LETTERS} letters of {BODY_BYTES} bytes");
    let listed = measure(&stack, "dlq list --json", &size).await;
    assert_eq!(listed.matches("permanent_failure").count(), LETTERS as usize);
    let listed = measure(&stack, "dlq list --tenant slack:T7 --json", &size).await;
    assert_eq!(listed.matches("permanent_failure").count(), (LETTERS / TENANTS) as usize);
    measure(&stack, "dlq replay --all", &size).await;
    stack.settle().await.unwrap();
    let left = stack.deployment().shelved(Shelf::DeadLetters).await.unwrap().total();
    assert_eq!((HANDLED.load(SeqCst), left), (LETTERS, 0));
}
