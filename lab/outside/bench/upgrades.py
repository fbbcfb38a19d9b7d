"""Simulated time and state transitions on the reference cluster, beside eksupgrade's."""

import json
import subprocess
from collections.abc import Iterator

from outside.bench import AUTO, record_of, table
from outside.host import Json, hosting, tool
from outside.scenarios import scenario


def ours(outcome: str = "Upgraded", name: str = "reference", **request: Json) -> Json:
    with hosting(scenario(name, **request)) as host:
        return record_of(host.rehearse(), outcome)


def peer(*arguments: str) -> str:
    command = [str(tool("peer/bin/python")), "-m", "outside.bench.peer", *arguments]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    early = f", reported at {figures['reported']:,} s" if figures["reported"] < figures["finished"] else ""
    return f"{figures['finished']:,} s{early}"


def rows() -> Iterator[list[object]]:
    plain, at_once = ours(), ours(maxConcurrentGroups=30, firstGroupAlone=False)
    fewest, idle = ours(targetVersion="1.36", nodeRolls="fewest"), ours("UpToDate", "up-to-date")
    yield ["From 1.33 to 1.34 with the defaults", f"{plain['seconds']:,} s", peer("1.34")]
    yield ["From 1.33 to 1.34 with every group at once", f"{at_once['seconds']:,} s", peer("--parallel", "1.34")]
    yield ["From 1.33 to 1.34 with `auto`", f"{ours(nodegroups=AUTO)['seconds']:,} s", ""]
    wide_at_once = ours(nodegroups=AUTO, maxConcurrentGroups=30, firstGroupAlone=False)
    yield ["From 1.33 to 1.34 with `auto` and every group at once", f"{wide_at_once['seconds']:,} s", ""]
    yield ["From 1.33 to 1.36 with `nodeRolls: fewest`", f"{fewest['seconds']:,} s", peer("1.34", "1.35", "1.36")]
    yield ["State transitions with the defaults", plain["transitions"], ""]
    yield ["State transitions with nothing to do", idle["transitions"], ""]


def measure() -> Iterator[str]:
    return table(["Measure", "eks-stepup", "eksupgrade"], rows())
