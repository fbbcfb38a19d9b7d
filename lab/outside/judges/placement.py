"""The same nodes, workloads and budgets in the simulator and under Kubernetes' own scheduler and controllers."""

from contextlib import suppress

from outside.host import Json, hosting
from outside.judges import Objection, require
from outside.judges.apiservers import Api, control_plane, path_of
from outside.judges.kubelets import name_of, register, run_pods, wait_until

VERSION = "1.34"
COUNTS = {
    "Deployment": ["readyReplicas"],
    "StatefulSet": ["readyReplicas"],
    "DaemonSet": ["desiredNumberScheduled", "numberReady"],
    "PodDisruptionBudget": ["expectedPods", "currentHealthy", "desiredHealthy", "disruptionsAllowed"],
}
NODES = {
    "plain": ({"cores": "4"}, {}),
    "ssd": ({"disk": "ssd", "cores": "16"}, {}),
    "gpu": ({"gpu": "yes"}, {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]}),
    "shy": ({"shy": "yes"}, {"taints": [{"key": "shy", "effect": "PreferNoSchedule"}]}),
    "cordoned": ({"disk": "tape"}, {"unschedulable": True}),
}


def affinity(*terms: list[tuple[str, str, list[str]]]) -> Json:
    listed = [{"matchExpressions": [{"key": k, "operator": o, "values": v} for k, o, v in term]} for term in terms]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}}
    }


PLACEMENTS: list[Json] = [
    {},
    *(
        {"nodeSelector": {key: value}}
        for key, value in [("disk", "ssd"), ("disk", "nvme"), ("disk", "tape"), ("shy", "yes")]
    ),
    *(
        {"nodeSelector": {"gpu": "yes"}, "tolerations": tolerations}
        for tolerations in [
            [],
            [{"key": "gpu", "value": "yes"}],
            [{"key": "gpu", "value": "no"}],
            [{"operator": "Exists"}],
        ]
    ),
    {"nodeSelector": {"gpu": "yes"}, "tolerations": [{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}]},
    affinity([("disk", "In", ["ssd", "nvme"])]),
    affinity([("disk", "NotIn", ["ssd"])]),
    affinity([("disk", "Exists", []), ("cores", "DoesNotExist", [])]),
    affinity([("cores", "Gt", ["8"])], [("cores", "Lt", ["2"])]),
]
LIMITS: list[Json] = [
    *({"minAvailable": it} for it in [0, 2, 5, "50%", "100%"]),
    *({"maxUnavailable": it} for it in [0, 1, 9, "10%", "50%"]),
    {},
]


def workload(kind: str, name: str, replicas: int, pod: Json, labels: Json = None) -> Json:
    labels = {"app": name} | (labels or {})
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]} | pod}
    spec: Json = {"selector": {"matchLabels": {"app": name}}, "template": template}
    spec |= {} if kind == "DaemonSet" else {"replicas": replicas}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def budget(name: str, labels: Json, limit: Json) -> Json:
    metadata, spec = {"name": name, "namespace": "default"}, {"selector": {"matchLabels": labels}} | limit
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def bare_pod(name: str, team: str) -> Json:
    metadata = {"name": name, "namespace": "default", "labels": {"team": team}}
    spec = {"nodeName": "plain", "containers": [{"name": "app", "image": "app:1"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def manifests() -> list[Json]:
    placed = [
        workload(kind, f"{kind.lower()}-{index}", 2, pod)
        for index, pod in enumerate(PLACEMENTS)
        for kind in ["Deployment", "DaemonSet"]
    ]
    covered = [
        workload("Deployment", "web", 5, {}, {"team": "web"}),
        workload("StatefulSet", "db", 3, {}, {"team": "db"}),
        workload("DaemonSet", "agent", 0, {}, {"team": "agent"}),
        workload("Deployment", "up", 3, {}, {"team": "short"}),
        workload("Deployment", "pending", 2, {"nodeSelector": {"disk": "nvme"}}, {"team": "short"}),
        workload("Deployment", "owned", 2, {}, {"team": "mixed"}),
        *(bare_pod(name, team) for name, team in [("a", "bare"), ("b", "bare"), ("c", "mixed")]),
    ]
    teams = ["web", "db", "agent", "short", "bare", "mixed", "nobody"]
    budgets = [budget(f"{team}-{n}", {"team": team}, limit) for team in teams for n, limit in enumerate(LIMITS)]
    return [*placed, *covered, *budgets]


def differences(api: Api, simulated: list[Json]) -> list[str]:
    found = []
    for ours in (it for it in simulated if it["kind"] in COUNTS):
        theirs = api.call("GET", path_of(ours))["status"]
        counts = [[status.get(key, 0) for key in COUNTS[ours["kind"]]] for status in (ours["status"], theirs)]
        if counts[0] != counts[1]:
            found.append(f"{name_of(ours)} has {COUNTS[ours['kind']]} {counts[0]}, and in Kubernetes {counts[1]}")
    return found


def judge() -> str:
    nodes = [{"kind": "Node", "metadata": {"name": name, "labels": it[0]}, "spec": it[1]} for name, it in NODES.items()]
    scenario = {
        "request": {},
        "cluster": {"name": "shop", "version": VERSION},
        "absentAddons": ["kube-proxy", "coredns", "vpc-cni"],
        "kubernetes": nodes + manifests(),
    }
    with hosting(scenario) as host, control_plane([VERSION], host.about["authenticator"]) as plane:
        simulated, api = host.order("kubernetes"), plane.api
        for node in (it for it in simulated if it["kind"] == "Node"):
            register(api, node)
        for manifest in manifests():
            api.create(manifest)
        plane.start_controllers(VERSION)
        with suppress(Objection):
            wait_until(lambda: not run_pods(api) and not differences(api, simulated), "agreement")
        found = differences(api, simulated)
        require(not found, "\n" + "\n".join(found))
    budgets = sum(it["kind"] == "PodDisruptionBudget" for it in simulated)
    return f"the simulator counts {budgets} budgets and places {2 * len(PLACEMENTS)} workloads as Kubernetes does"
