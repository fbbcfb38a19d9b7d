"""The largest clusters: what reading every pod takes, and whether an upgrade stays within Step Functions' limits."""

from collections.abc import Iterator

from outside.bench import AUTO, record_of, table
from outside.host import Json, hosting

REPLICAS = 50
DAEMON_SETS = 2


def cluster(groups: int, nodes_each: int, **request: Json) -> dict[str, Json]:
    sizes = {"desiredSize": nodes_each}
    return {
        "request": {"cluster": "shop", "targetVersion": "1.34"} | request,
        "cluster": {"name": "shop", "version": "1.33"},
        "nodegroups": [{"nodegroupName": f"group-{n}", "scalingConfig": sizes} for n in range(groups)],
    }


def application(index: int, group: str, replicas: int = REPLICAS, unavailable: int | str = 1) -> list[Json]:
    """Its pods come to about 3 KB each."""
    metadata = {"name": f"app-{index}", "namespace": f"team-{index // 20}"}
    variables = [{"name": f"SETTING_{n}", "value": "x" * 40} for n in range(30)]
    container = {"name": "app", "image": "registry.example/app:1", "env": variables}
    pod = {"containers": [container], "nodeSelector": {"eks.amazonaws.com/nodegroup": group}}
    budget = {"maxUnavailable": unavailable, "selector": {"matchLabels": {"app": metadata["name"]}}}
    return [
        {"kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas, "template": {"spec": pod}}},
        {"kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget},
    ]


def crowded(nodes: int, pods: int) -> Iterator[list[object]]:
    """An upgrade as far as its first group, where a hook stops it, so that the report also plans both rollbacks."""
    document = cluster(20, nodes // 20, hooks={"function": "stepup-hook-no", "at": "afterControlPlane"})
    document["hooks"] = {"stepup-hook-no": [{"status": "FAILED"}]}
    applications = (pods - DAEMON_SETS * nodes) // REPLICAS
    document["kubernetes"] = [it for n in range(applications) for it in application(n, f"group-{n % 20}")]
    with hosting(document) as host:
        record_of(host.rehearse(), "Blocked")
        usage = host.order("usage")
    for function in ["plan", "check-health", "report"]:
        times = [f"{usage[function][key]:.2f} s" for key in ["cpuSeconds", "seconds"]]
        yield [f"{nodes:,}", f"{pods:,}", f"`{function}`", f"{usage[function]['peakKib'] / 1024:.0f} MiB", *times]


def plan() -> Iterator[str]:
    heading = ["Nodes", "Pods", "Function", "Memory", "CPU time", "With the simulator's time"]
    return table(heading, [*crowded(500, 10_000), *crowded(5_000, 100_000)])


def limits(measured: Json) -> Iterator[str]:
    record, events, payload = record_of(measured, "Upgraded"), measured["longestHistory"], measured["largestPayload"]
    hours = record["seconds"] / 3_600
    whole: list[object] = [
        f"{hours:.1f} hours" if hours < 48 else f"{hours / 24:.1f} days",
        f"{record['transitions']:,}",
        f"{events:,} events",
        f"{payload / 1024:.0f} KiB",
    ]
    return table(["Simulated time", "Transitions", "Longest history", "Largest payload"], [whole])


def wide() -> Iterator[str]:
    document = cluster(30, 450, targetVersion="1.36", nodegroups=AUTO)
    document["kubernetes"] = [it for n in range(30) for it in application(n, f"group-{n}", 450, "10%")]
    with hosting(document) as host:
        return limits(host.rehearse())


def fleet() -> Iterator[str]:
    with hosting(cluster(30, 450, targetVersion="1.36")) as host:
        measured, usage = host.rehearse(), host.order("usage")
    yield from limits(measured)
    yield ""
    rows = ([f"`{name}`", f"{it['peakKib'] / 1024:.0f} MiB", f"{it['cpuSeconds']:.2f} s"] for name, it in usage.items())
    yield from table(["Function", "Memory", "Most CPU time in one invocation"], map(list, rows))
