"""A Fargate pod on the real API servers, under a budget that refuses its eviction and then allows it."""

import re

from outside.host import Json
from outside.judges import require
from outside.judges.apiservers import Api, path_of

READY = [{"type": "Ready", "status": "True"}]
REFUSALS = 3
LABELS = {"app": "ledger"}
BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "ledger", "namespace": "default"},
    "spec": {"maxUnavailable": 1, "selector": {"matchLabels": LABELS}},
    "status": {"observedGeneration": 1, "expectedPods": 2, "desiredHealthy": 1, "currentHealthy": 1},
}


def on_fargate(version: str) -> list[Json]:
    name = f"fargate-{version}"
    node = {
        "metadata": {"name": name, "labels": {"eks.amazonaws.com/compute-type": "fargate"}},
        "status": {"conditions": READY, "nodeInfo": {"kubeletVersion": f"v{version}.4"}},
    }
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "ledger", "uid": "1", "controller": True}
    pod = {
        "metadata": {"name": name, "namespace": "default", "labels": LABELS, "ownerReferences": [owner]},
        "spec": {"nodeName": name, "containers": [{"name": "app", "image": "registry.example/app:1"}]},
        "status": {"phase": "Running", "conditions": READY},
    }
    return [{"apiVersion": "v1", "kind": "Node"} | node, {"apiVersion": "v1", "kind": "Pod"} | pod]


class Restart:
    """Does the part of the budget's controller, and Fargate's."""

    def __init__(self, api: Api, old: str, new: str) -> None:
        self._api, self._new, (self._node, self._pod) = api, new, on_fargate(old)
        self._is_allowed = self.is_done = False
        for manifest in [self._node, self._pod, BUDGET]:
            api.create(manifest)

    def refusals(self) -> int:
        """By the API server's own count."""
        pattern = r'^apiserver_request_total{code="429".*subresource="eviction".*} (\d+)$'
        return sum(map(int, re.findall(pattern, self._api.send("GET", "/metrics").text, re.MULTILINE)))

    def go_on(self) -> None:
        if self.is_done:
            return
        if "deletionTimestamp" in self._api.call("GET", path_of(self._pod))["metadata"]:
            require(self._is_allowed, "the pod went although its budget allowed no disruption")
            self._replace()
        elif not self._is_allowed and self.refusals() >= REFUSALS:
            status = {"currentHealthy": 2, "disruptionsAllowed": 1}
            self._api.call("PATCH", f"{path_of(BUDGET)}/status", {"status": status})
            self._is_allowed = True

    def _replace(self) -> None:
        for manifest in [self._pod, self._node]:
            self._api.call("DELETE", f"{path_of(manifest)}?gracePeriodSeconds=0")
        for manifest in on_fargate(self._new):
            self._api.create(manifest)
        self.is_done = True
