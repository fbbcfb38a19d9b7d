fn main() -> std::process::ExitCode {
    stepup_step::serve("check-health", check_health::handle)
}
