fn main() -> std::process::ExitCode {
    stepup_step::serve("trigger-update", trigger_update::handle)
}
