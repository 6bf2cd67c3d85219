//! A worker that installs a tracing subscriber of its own, which logs nothing.

fn main() -> std::process::ExitCode {
    tracing::subscriber::set_global_default(tracing::subscriber::NoSubscriber::new()).unwrap();
    tidegate::Bot::default().worker()
}
