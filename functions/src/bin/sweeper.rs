fn main() -> std::process::ExitCode {
    tidegate::sweeper()
}
