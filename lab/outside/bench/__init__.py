"""Each measurement yields the lines of a Markdown table."""

from collections.abc import Iterable, Iterator

from outside.host import Json

AUTO = {"*": {"maxUnavailable": "auto"}}


def table(heading: list[str], rows: Iterable[list[object]]) -> Iterator[str]:
    yield f"| {' | '.join(heading)} |"
    yield "|---" * len(heading) + "|"
    for row in rows:
        yield f"| {' | '.join(map(str, row))} |"


def record_of(measured: Json, outcome: str) -> Json:
    """A figure counts only if the run did its job."""
    record = measured["record"]
    if record["result"]["outcome"] != outcome or record["violations"]:
        raise RuntimeError(f"expected {outcome}: {record['result']['summary']} {record['violations']}")
    return record
