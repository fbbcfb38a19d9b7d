"""A self-managed group's roll and the run's verdicts, with Kubernetes' own scheduler and controllers behind the API."""

from collections.abc import Callable
from dataclasses import dataclass, field

import yaml

from outside.host import PROJECT, Host, Json, hosting
from outside.judges import require
from outside.judges.apiservers import Api, control_plane
from outside.judges.kubelets import await_quiet, is_ready, name_of, register, run_pods, wait_until
from outside.judges.placement import VERSION, budget, workload
from outside.scenarios import scenario

NODES = 3
WEB_PODS = 6
# Steps that read the cluster or change it.
ACTIVE = {"update-nodegroup", "check-health", "tidy-up"}


def one_on_each_node(name: str, pod: Json) -> Json:
    term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": "kubernetes.io/hostname"}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    return workload("Deployment", name, NODES, apart | pod)


def lagging_group() -> Json:
    """The control plane has moved, and the group has yet to."""
    document = scenario("self-managed-group", targetVersion=VERSION)
    for image in document["images"]:
        image["Name"] = image["Name"].replace("1.34", "1.33").replace("1.35", "1.34")
    # The simulator's Cluster Autoscaler cannot see the annotations that are set on the real API server.
    document["autoScalingGroups"][0]["Tags"] = []
    return document | {"kubernetes": [], "absentAddons": ["kube-proxy", "coredns", "vpc-cni"], "seconds": {"boot": 30}}


@dataclass
class Cluster:
    """The simulator's instances, as nodes of the real API server."""

    host: Host
    api: Api
    first: set[str] = field(default_factory=set)
    present: set[str] = field(default_factory=set)
    fewest_web_pods: int = WEB_PODS

    def follow_instances(self) -> None:
        wanted = {name_of(it): it for it in self.host.order("kubernetes") if it["kind"] == "Node"}
        self.first = self.first or set(wanted)
        for name in wanted.keys() - self.present:
            wanted[name]["metadata"]["labels"] |= {"disk": "ssd"} if name in self.first else {}
            register(self.api, wanted[name])
        for name in self.present - wanted.keys():
            pods = self.api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")
            left = [name_of(it) for it in pods if it["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"]
            require(not left, f"{name} was terminated with {left} on it")
            self.api.call("DELETE", f"/api/v1/nodes/{name}")
            for pod in pods:
                self.api.send("DELETE", f"/api/v1/namespaces/default/pods/{name_of(pod)}?gracePeriodSeconds=0")
        self.present = set(wanted)

    def ready_pods(self, selector: str = "") -> int:
        return sum(map(is_ready, self.api.items(f"/api/v1/pods?labelSelector={selector}")))


def roll(more: list[Json], crashes_on_new_nodes: Callable[[Json], bool]) -> tuple[Json, Cluster]:
    usual = [workload("Deployment", "web", WEB_PODS, {}), workload("StatefulSet", "db", 2, {})]
    usual += [workload("DaemonSet", "agent", 0, {}), budget("web", {"app": "web"}, {"maxUnavailable": 1})]
    with hosting(lagging_group()) as host, control_plane([VERSION], host.about["authenticator"]) as plane:
        host.order("lendKubernetes", port=plane.balancer.server_address[1], authority=plane.authority)
        cluster, api = Cluster(host, plane.api), plane.api
        cluster.follow_instances()
        for manifest in [*yaml.safe_load_all((PROJECT / "infra/rbac.yaml").read_text()), *usual, *more]:
            api.create(manifest)
        plane.start_controllers(VERSION)
        pods = WEB_PODS + 2 + NODES * (1 + len(more))
        wait_until(lambda: not run_pods(api) and cluster.ready_pods() == pods, "the start of every pod")
        await_quiet(api)
        for step in host.steps():
            if step["invoked"] and step["invoked"][0] in ACTIVE:
                cluster.fewest_web_pods = min(cluster.fewest_web_pods, cluster.ready_pods("app=web"))
                # A pod takes one step to stop and another to start, so that budgets refuse some evictions.
                run_pods(api, lambda pod: pod["spec"]["nodeName"] not in cluster.first and crashes_on_new_nodes(pod))
                await_quiet(api)
            cluster.follow_instances()
        return host.order("record")["record"]["result"], cluster


def judge() -> str:
    result, cluster = roll([], lambda _pod: False)
    require(result["outcome"] == "Upgraded" and not cluster.present & cluster.first, result["summary"])
    require(cluster.fewest_web_pods == WEB_PODS - 1, f"web fell to {cluster.fewest_web_pods} pods")
    require(result["availability"]["before"] == result["availability"]["after"], str(result["availability"]))

    doomed = [one_on_each_node("checkout", {}), one_on_each_node("ledger", {"nodeSelector": {"disk": "ssd"}})]
    result, cluster = roll(doomed, lambda pod: name_of(pod).startswith("checkout"))
    told = {it["resource"]: it["message"] for it in result["findings"] if it["code"] == "workload-unavailable"}
    expected = {
        "deployment/default/checkout": "1 crashing. Its pods are unwell only on new nodes.",
        "deployment/default/ledger": "didn't match Pod's node affinity/selector",
    }
    is_told = told.keys() == expected.keys() and all(text in told[name] for name, text in expected.items())
    require(result["outcome"] == "Failed" and is_told, f"{result['summary']} {told}")
    require(len(cluster.present & cluster.first) == NODES - 1, "the roll went on past its first batch")
    return (
        f"{NODES} nodes were drained within a budget and replaced; "
        "a workload that crashes on new nodes and one that cannot be placed stopped a roll after one batch"
    )
