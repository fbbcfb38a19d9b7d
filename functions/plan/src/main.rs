fn main() -> std::process::ExitCode {
    stepup_step::serve("plan", plan::handle)
}
