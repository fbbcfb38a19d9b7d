"""Simulated time and state transitions on the reference cluster, beside eksupgrade's."""

import json
import subprocess
from collections.abc import Iterator

from outside.bench import against, record_of, table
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


def at_most(figure: int, target: int, unit: str = "") -> list[object]:
    return [against(f"{figure:,}{unit}", figure <= target), f"≤ {target:,}{unit}"]


def rows() -> Iterator[list[object]]:
    plain, at_once = ours(), ours(maxConcurrentGroups=30, firstGroupAlone=False)
    fewest, idle = ours(targetVersion="1.36", nodeRolls="fewest"), ours("UpToDate", "up-to-date")
    yield ["To 1.34 with the defaults", *at_most(plain["seconds"], 5_600, " s"), peer("1.34")]
    yield ["With every group at once", *at_most(at_once["seconds"], 3_650, " s"), peer("--parallel", "1.34")]
    yield ["To 1.36 with `nodeRolls: fewest`", *at_most(fewest["seconds"], 8_000, " s"), peer("1.34", "1.35", "1.36")]
    yield ["Transitions with the defaults", *at_most(plain["transitions"], 4_000), ""]
    yield ["Transitions with nothing to do", *at_most(idle["transitions"], 12), ""]


def measure() -> Iterator[str]:
    return table(["Measure", "eks-stepup", "Target", "eksupgrade"], rows())
