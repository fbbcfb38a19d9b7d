fn main() -> std::process::ExitCode {
    stepup_step::serve("report", report::handle)
}
