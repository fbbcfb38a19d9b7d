fn main() -> std::process::ExitCode {
    stepup_step::serve("tidy-up", tidy_up::handle)
}
