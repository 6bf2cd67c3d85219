//! The `tidegate` binary, as a user runs it.

mod cancel;
mod cloudwatch;
mod connect;
mod connect_network;
mod console;
mod dead_letters;
mod dev;
mod doctor;
mod erase;
mod events;
mod explain;
mod github;
mod json_fields;
mod on_aws;
mod operate;
mod people;
mod plan_files;
mod plans;
mod redeliver;
mod schedule;
mod size;
mod stand_in;
mod usage;
mod webhooks;

use serde_json::Value;
use tidegate_cli::ops::Webhook;
use tidegate_tests::fixtures::draft;
use tidegate_tests::port_of;
use tidegate_tests::process::{Process, command};
use tidegate_tests::samples::Sample;

type Variables<'a> = &'a [(&'a str, &'a str)];

const SECRET: (&str, &str) = ("SLACK_SIGNING_SECRET", tidegate_tests::SLACK_SECRET);

fn spawn(arguments: &[&str], variables: Variables<'_>) -> Process {
    Process::spawn(command(env!("CARGO_BIN_EXE_tidegate")).args(arguments).envs(variables.to_vec()))
}

fn mention_by(tenant: &str, person: &str) -> Webhook {
    draft(tenant).sent_by(person).build(Sample::SlackMention)
}

struct Ran {
    success: bool,
    stdout: String,
    stderr: String,
}

impl Ran {
    async fn of(mut process: Process) -> Self {
        let success = process.exit().await.success();
        Self {
            success,
            stdout: process.stdout.all().join("\n"),
            stderr: process.stderr.all().join("\n"),
        }
    }

    fn json(&self) -> Value {
        assert!(self.success, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Of output that has an object on each line, this field of each.
    fn column(&self, field: &str) -> Vec<Value> {
        assert!(self.success, "{}", self.stderr);
        self.stdout
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()[field].take())
            .collect()
    }

    fn assert_fails_saying(&self, text: &str) {
        assert!(!self.success && self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
    }
}

async fn tidegate(arguments: &[&str], variables: Variables<'_>) -> Ran {
    Ran::of(spawn(arguments, variables)).await
}

/// Runs a command, given as words, on the local stack at `url`.
async fn on(url: &str, words: &str) -> Ran {
    let port = port_of(url);
    tidegate(&words.split(' ').chain(["--local", port]).collect::<Vec<_>>(), &[SECRET]).await
}
