//! The `tidegate` binary, as a user runs it.

mod dead_letters;
mod dev;
mod doctor;
mod json_fields;
mod on_aws;
mod operate;
mod schedule;
mod stand_in;

use serde_json::Value;
use tidegate_tests::port_of;
use tidegate_tests::process::{Process, command};

type Variables<'a> = &'a [(&'a str, &'a str)];

const SECRET: (&str, &str) = ("SLACK_SIGNING_SECRET", tidegate_tests::SLACK_SECRET);

fn spawn(arguments: &[&str], variables: Variables<'_>) -> Process {
    Process::spawn(command(env!("CARGO_BIN_EXE_tidegate")).args(arguments).envs(variables.to_vec()))
}

struct Ran {
    success: bool,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn json(&self) -> Value {
        assert!(self.success, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    fn assert_fails_saying(&self, text: &str) {
        assert!(!self.success && self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
    }
}

async fn tidegate(arguments: &[&str], variables: Variables<'_>) -> Ran {
    let mut process = spawn(arguments, variables);
    let success = process.exit().await.success();
    Ran {
        success,
        stdout: process.stdout.all().join("\n"),
        stderr: process.stderr.all().join("\n"),
    }
}

/// Runs a command, given as words, on the local stack at `url`.
async fn on(url: &str, words: &str) -> Ran {
    let port = port_of(url);
    tidegate(&words.split(' ').chain(["--local", port]).collect::<Vec<_>>(), &[SECRET]).await
}
