fn main() -> std::process::ExitCode {
    tidegate_functions::bot().worker()
}
