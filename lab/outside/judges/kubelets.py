"""What the kubelets of the simulator's nodes would do on a real API server."""

import time
from collections.abc import Callable

from outside.host import Json
from outside.judges import require
from outside.judges.apiservers import Api

SETTLE_SECONDS_MAX = 60
QUIET_SECONDS = 0.25
KINDS = ["api/v1/pods", "apis/policy/v1/poddisruptionbudgets"]
KINDS += [f"apis/apps/v1/{kind}" for kind in ["deployments", "statefulsets", "daemonsets"]]


def name_of(it: Json) -> str:
    return str(it["metadata"]["name"])


def is_ready(pod: Json) -> bool:
    conditions = pod["status"].get("conditions", [])
    is_leaving = "deletionTimestamp" in pod["metadata"]
    return not is_leaving and any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


def register(api: Api, node: Json) -> None:
    room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    labels = node["metadata"]["labels"] | {"kubernetes.io/hostname": name_of(node)}
    status = node["status"] | {"capacity": room, "allocatable": room}
    api.create(node | {"metadata": {"name": name_of(node), "labels": labels}, "status": status})


def run_pods(api: Api, crashes: Callable[[Json], bool] = lambda _pod: False) -> bool:
    """Starts the pods that have been placed, and lets go of those that are deleted. Says whether there were any."""
    has_acted = False
    for pod in api.items("/api/v1/pods"):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}"
        if "deletionTimestamp" in pod["metadata"]:
            api.send("DELETE", f"{path}?gracePeriodSeconds=0")
        elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
            works = not crashes(pod)
            state = {"running": {}} if works else {"waiting": {"reason": "CrashLoopBackOff"}}
            containers = [{"name": it["name"], "ready": works, "state": state} for it in pod["spec"]["containers"]]
            conditions = [{"type": "Ready", "status": str(works)}]
            status = {"phase": "Running", "conditions": conditions, "containerStatuses": containers}
            api.send("PATCH", f"{path}/status", {"status": status}, {"Content-Type": "application/merge-patch+json"})
        else:
            continue
        has_acted = True
    return has_acted


def wait_until(has_happened: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + SETTLE_SECONDS_MAX
    while not has_happened():
        require(time.monotonic() < deadline, f"{what} did not happen")
        time.sleep(0.05)


def await_quiet(api: Api) -> None:
    """Waits until the controllers and the scheduler have nothing more to write."""

    def versions() -> list[str]:
        return [it["metadata"]["resourceVersion"] for kind in KINDS for it in api.items(f"/{kind}")]

    def is_quiet() -> bool:
        before = versions()
        time.sleep(QUIET_SECONDS)
        return versions() == before

    wait_until(is_quiet, "a quiet moment")
