fn main() -> std::process::ExitCode {
    stepup_step::serve("update-nodegroup", update_nodegroup::handle)
}
