fn main() -> std::process::ExitCode {
    stepup_step::serve("verify-version", verify_version::handle)
}
