"""An upgrade from 1.33 to 1.34 whose AWS is simulated and whose Kubernetes API is real."""

import base64
import json
import re
from collections.abc import Iterator
from datetime import datetime
from difflib import unified_diff
from itertools import islice
from pathlib import Path

import yaml

from outside.host import PROJECT, Host, Json, hosting
from outside.judges import require, traffic
from outside.judges.apiservers import Api, ControlPlane, collection_of, control_plane, path_of
from outside.judges.evictions import READY, REFUSALS, Restart

OLD, NEW = "1.33", "1.34"
SCENARIO = {
    "request": {"cluster": "shop", "targetVersion": NEW, "addons": {"vpc-cni": "latest"}},
    "cluster": {"name": "shop", "version": OLD},
    "addonVersions": {"coredns": {version: ["v1.13.2-eksbuild.19", "v1.11.4-eksbuild.48"] for version in [OLD, NEW]}},
    "absentAddons": ["kube-proxy", "coredns", "vpc-cni"],
}
MANIFESTS = list(yaml.safe_load_all(Path(__file__).with_name("workloads.yaml").read_text()))
WORKLOADS = [manifest for manifest in MANIFESTS if manifest["apiVersion"] == "apps/v1"]
# More than the product asks for in one page.
NODES = 260
PODS = {"kube-proxy": NODES, "aws-node": 2, "coredns": 2}
ROUNDS_HELD = 30


def pods_of(workload: Json) -> Iterator[Json]:
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    for index in range(PODS[name]):
        metadata = {"name": f"{name}-{index}", "namespace": "kube-system", "labels": template["metadata"]["labels"]}
        spec, status = template["spec"] | {"nodeName": f"node-{index}"}, {"phase": "Running", "conditions": READY}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def populate(api: Api) -> None:
    status = {"conditions": READY, "nodeInfo": {"kubeletVersion": f"v{OLD}.4"}}
    nodes = [
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{n}"}, "status": status} for n in range(NODES)
    ]
    rbac = yaml.safe_load_all((PROJECT / "infra/rbac.yaml").read_text())
    for manifest in [*rbac, *MANIFESTS, *nodes, *(pod for workload in WORKLOADS for pod in pods_of(workload))]:
        api.create(manifest)


def roll_out(api: Api) -> None:
    """What the controllers and kubelets would do about a changed template."""
    for live in (api.call("GET", path_of(workload)) for workload in WORKLOADS):
        generation = live["metadata"]["generation"]
        if live["status"].get("observedGeneration") != generation:
            containers = {"containers": live["spec"]["template"]["spec"]["containers"]}
            for pod in pods_of(live) if generation > 1 else []:
                api.call("PATCH", path_of(pod), {"spec": containers})
            status = {"observedGeneration": generation, "desiredNumberScheduled": PODS[live["metadata"]["name"]]}
            api.call("PATCH", f"{path_of(live)}/status", {"status": status})


def written(api: Api) -> str:
    """All that the workloads' owner wrote, with the API server's defaults."""
    objects = [api.call("GET", path_of(workload)) for workload in WORKLOADS]
    for it in objects:
        # The API server's own count of changes.
        it["metadata"].get("annotations", {}).pop("deprecated.daemonset.template.generation", None)
    return json.dumps(
        [[it["spec"], it["metadata"].get("labels"), it["metadata"].get("annotations")] for it in objects], indent=1
    )


def hold_then_pass(steps: Iterator[Json], plane: ControlPlane) -> float:
    """Returns how long after the old server had gone the run went on."""
    before, invoked = written(plane.api), (step for step in steps if step["invoked"])
    first = next((step for step in invoked if step["invoked"][0] == "verify-version"), None)
    require(first, "the run ended before it asked the API servers")
    held = list(islice(invoked, ROUNDS_HELD))
    notes = [step["invoked"][1]["Ok"]["note"] for step in held]
    require(len(held) == ROUNDS_HELD and all(f"still answers {OLD}" in note for note in notes), f"it saw {notes}")
    require(len(plane.balancer.connections) == 2 and written(plane.api) == before, "it did not wait for both servers")
    plane.retire(OLD)
    after = next(step for step in invoked if step["invoked"][0] != "verify-version")
    require(after["invoked"][0] == "resolve-kube-proxy", f"it went on to {after}")
    return (datetime.fromisoformat(after["now"]) - datetime.fromisoformat(held[-1]["now"])).total_seconds()


def upgrade(host: Host, plane: ControlPlane) -> float:
    before, restart, steps = written(plane.api), Restart(plane.api, OLD, NEW), host.steps()
    passed_after = hold_then_pass(steps, plane)
    require(passed_after >= 60, f"it passed {passed_after} s after the old server had gone")
    for _ in steps:
        roll_out(plane.api)
        restart.go_on()
    expected = before
    for old, new in [
        ("v1.33.10-minimal-eksbuild.62", "v1.34.6-eksbuild.62"),
        ("v1.11.4-eksbuild.48", "v1.13.2-eksbuild.19"),
        ("v1.20.1-eksbuild.1", "v1.21.1-eksbuild.1"),
    ]:
        expected = expected.replace(old, new)
    result = host.order("record")["record"]["result"]
    differences = unified_diff(expected.splitlines(), written(plane.api).splitlines())
    require(written(plane.api) == expected, "\n".join([result["summary"], *differences]))
    statuses = [change["status"] for change in result["changes"] if change["resource"] == "fargate"]
    require(restart.is_done and statuses == ["done"], f"after {restart.refusals()} refusals: {result['summary']}")
    # Nothing replaces these nodes, so the result must count every one, from both pages.
    is_counted = any(
        f" and {NODES - 10} more" in it["message"] for it in result["findings"] if it["resource"] == "nodes"
    )
    require(result["outcome"] == "Incomplete" and is_counted, result["summary"])
    return passed_after


def send_as(api: Api, group: str, method: str, path: str, body: Json = None, kind: str | None = None) -> Json:
    headers = {"Impersonate-User": "stepup", "Impersonate-Group": group, "Content-Type": kind or "application/json"}
    return api.send(method, path, body, headers)


def replay(api: Api) -> int:
    """Makes each call of the rehearsals as its role. A 404 comes only after RBAC has said yes."""
    heard = [it for it in traffic.exchanges() if it["action"].startswith("kubernetes:")]
    calls = {json.dumps([it["path"], it["input"]]): it for it in heard if "continue=" not in it["path"]}.values()
    for it in calls:
        (group,), body = it["input"]["groups"], it["input"]["body"]
        reply = send_as(api, group, it["method"], it["path"], body, it["contentType"])
        require(reply.ok or reply.status_code == 404, f"{group} may not {it['method']} {it['path']}: {reply.text}")
        if "selfsubjectaccessreviews" in it["path"]:
            simulated = json.loads(base64.b64decode(it["reply"]))["status"]["allowed"]
            require(reply.json()["status"]["allowed"] == simulated, f"the simulator answers {body} otherwise")
    for wanted in ["POST .*/eviction", "PATCH /api/v1/nodes/", "GET .*/endpointslices", "GET .*fieldSelector"]:
        require(any(re.match(wanted, f"{it['method']} {it['path']}") for it in calls), f"no rehearsal made {wanted}")
    return len(calls)


def require_denials(api: Api) -> None:
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "coredns", "namespace": "kube-system"}}
    api.create(secret)
    paths = [path_of(secret), collection_of(secret), "/api/v1/secrets", "/api/v1/secrets?watch=1&timeoutSeconds=1"]
    denied = [(group, "GET", path) for group in ["stepup:reader", "stepup:operator"] for path in paths]
    denied += [("stepup:reader", "PATCH", path) for path in [*map(path_of, WORKLOADS), "/api/v1/nodes/node-0"]]
    denied += [("stepup:operator", "DELETE", "/api/v1/namespaces/kube-system/pods/coredns-0")]
    for group, method, path in denied:
        require(send_as(api, group, method, path).status_code == 403, f"{group} may {method} {path}")


def judge() -> str:
    with hosting(SCENARIO) as host, control_plane([OLD, NEW], host.about["authenticator"]) as plane:
        host.order("lendKubernetes", port=plane.balancer.server_address[1], authority=plane.authority)
        populate(plane.api)
        roll_out(plane.api)
        passed_after = upgrade(host, plane)
        require_denials(plane.api)
        calls = replay(plane.api)
    return (
        f"held for {ROUNDS_HELD} rounds and passed {passed_after:.0f} s after {OLD} had gone; "
        f"4 images changed and nothing else; a budget refused {REFUSALS} evictions, then allowed one; "
        f"{NODES} nodes paged; RBAC allows {calls} calls and no Secret"
    )
