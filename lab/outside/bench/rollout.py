"""The largest rollout: whether it stays within Step Functions' limits, and what it costs."""

from collections.abc import Iterator

from outside.bench import record_of, table
from outside.bench.scale import limits
from outside.host import Json, hosting

STAGES = 5
CLUSTERS_EACH = 100
WEEK_MINUTES = 7 * 24 * 60
# List prices in us-east-1, in dollars for one.
TRANSITION = 0.025 / 1_000
S3_WRITE = 0.005 / 1_000
S3_READ = 0.0004 / 1_000
# A function takes no simulated time, so each is charged as two seconds with a gigabyte.
INVOCATION = 0.20 / 1_000_000 + 2 * 0.0000166667


def fleet() -> dict[str, Json]:
    def cluster(index: int) -> Json:
        described = {"name": f"cluster-{index}", "version": "1.34", "tags": {"stage": str(index // CLUSTERS_EACH)}}
        return {"cluster": described, "nodegroups": [{"nodegroupName": "general"}]}

    def stage(index: int) -> Json:
        selector = {"tags": {"stage": str(index)}}
        return {"name": f"stage-{index}", "select": selector, "bakeMinutes": WEEK_MINUTES, "maxConcurrent": 50}

    return {
        "fleet": {"targetVersion": "1.35", "stages": [stage(index) for index in range(STAGES)]},
        "clusters": [cluster(index) for index in range(STAGES * CLUSTERS_EACH)],
    }


def measure() -> Iterator[str]:
    with hosting(fleet()) as host:
        measured = host.rehearse()
    yield from limits(measured)
    calls = measured["calls"]
    yield ""
    actions = ["states:StartExecution", "states:DescribeExecution"]
    rows: list[list[object]] = [[f"`{it}`", f"{calls[it]['total']:,}", calls[it]["mostAtOnce"]] for it in actions]
    yield from table(["Call", "In all", "Most in one simulated second"], rows)
    yield ""
    items = {
        "State transitions": (record_of(measured, "Upgraded")["transitions"], TRANSITION),
        "Invocations": (measured["invocations"], INVOCATION),
        "S3 writes": (calls["s3:PutObject"]["total"], S3_WRITE),
        "S3 reads": (calls["s3:GetObject"]["total"], S3_READ),
    }
    rows = [[name, f"{count:,}", f"${count * price:.2f}"] for name, (count, price) in items.items()]
    yield from table(["Item", "Count", "Cost"], rows)
