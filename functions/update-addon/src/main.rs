fn main() -> std::process::ExitCode {
    stepup_step::serve("update-addon", update_addon::handle)
}
