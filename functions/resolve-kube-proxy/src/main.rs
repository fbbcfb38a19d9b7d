fn main() -> std::process::ExitCode {
    stepup_step::serve("resolve-kube-proxy", resolve_kube_proxy::handle)
}
