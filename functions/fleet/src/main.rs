fn main() -> std::process::ExitCode {
    stepup_step::serve("fleet", fleet::handle)
}
