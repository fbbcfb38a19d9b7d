"""The calls of rehearsals that, between them, make every kind of call that the functions have."""

from functools import cache

from outside.host import Json, hosting
from outside.scenarios import scenario

NAMES = """
addon-field-edited alarm-during-the-soak approval-goes-stale coredns-needs-a-rule kube-proxy-pull-through
schedule-delivered-thrice stack-nested stack-group-fails pinned-release-refused insight-stays-red everything-at-once
stack-hand-written stack-mangled-text bottlerocket-stack budget-stops-the-roll active-but-busy
every-kind-of-node self-managed-group smoke-test-fails versions-in-ssm drain-into-al2023 fleet-in-two-stages
"""


@cache
def exchanges() -> list[Json]:
    heard: list[Json] = []
    varied = [scenario("ubuntu-join", {"strayPod": True}), scenario("in-house-image", publishVersions=True)]
    for document in [*map(scenario, NAMES.split()), *varied]:
        with hosting(document) as host:
            host.order("overhear")
            host.rehearse()
            heard += host.order("overhear")
    return heard
