//! A child process, with its output kept as lines. Dropping it kills it.

use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::{Journal, PATIENCE, eventually};

pub struct Process {
    child: Child,
    readers: JoinSet<()>,
    pub stdout: Journal<String>,
    pub stderr: Journal<String>,
}

/// A command that inherits no variables, and so no credentials.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// A child inherits a signal that is ignored, as a hang-up is under `nohup`, and not one that is caught.
pub fn let_children_hear_hang_ups() {
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).unwrap());
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let program = command.as_std().get_program().to_owned();
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
        let mut readers = JoinSet::new();
        let stdout = read_lines(child.stdout.take().unwrap(), &mut readers);
        let stderr = read_lines(child.stderr.take().unwrap(), &mut readers);
        Self { child, readers, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id().expect("the process is running")
    }

    /// `name` is such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.id());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub async fn exit(&mut self) -> ExitStatus {
        let status = tokio::time::timeout(3 * PATIENCE, self.child.wait()).await;
        let status =
            status.unwrap_or_else(|_| panic!("it did not exit: {}", self.output())).unwrap();
        while self.readers.join_next().await.is_some() {}
        status
    }

    /// Waits for a line of output that holds `text`.
    pub async fn says(&mut self, text: &str) -> String {
        let find = |output: String| output.lines().find(|it| it.contains(text)).map(str::to_owned);
        eventually(text, async || {
            find(self.output()).is_some() || self.child.try_wait().unwrap().is_some()
        })
        .await;
        if find(self.output()).is_none() {
            self.exit().await;
        }
        find(self.output())
            .unwrap_or_else(|| panic!("it exited without {text:?}: {}", self.output()))
    }

    pub fn output(&self) -> String {
        [self.stdout.all(), self.stderr.all()].concat().join("\n")
    }
}

fn read_lines(
    pipe: impl AsyncRead + Send + Unpin + 'static,
    readers: &mut JoinSet<()>,
) -> Journal<String> {
    let journal = Journal::default();
    let (sink, mut lines) = (journal.clone(), BufReader::new(pipe).lines());
    readers.spawn(async move {
        while let Ok(Some(line)) = lines.next_line().await {
            sink.push(line);
        }
    });
    journal
}
