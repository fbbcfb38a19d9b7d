fn main() -> std::process::ExitCode {
    stepup_step::serve("run-hook", run_hook::handle)
}
