fn main() -> std::process::ExitCode {
    stepup_step::serve("poll-update", poll_update::handle)
}
