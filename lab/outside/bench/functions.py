"""Each binary's cold start beside Python's, its zip, and its memory."""

import io
import json
import statistics
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from botocore import xform_name

from outside.bench import record_of, table
from outside.host import Host, Json, binaries, hosting
from outside.scenarios import scenario
from outside.services import operation_model, split

CONTROLS = {"window": {"hours": "10:00-20:00"}, "hooks": [{"function": "stepup-hook-smoke", "at": "afterNodes"}]}
ANSWERS = {"stepup-hook-smoke": [{"status": "SUCCEEDED"}]}
# The least that has work for every function: a window for `hold`, a hook for `run-hook`, and two hops for `gate`.
SMALLEST = {
    "request": {"cluster": "shop", "targetVersion": "1.36", "nodeRolls": "fewest"} | CONTROLS,
    "hooks": ANSWERS,
    "cluster": {"name": "shop", "version": "1.34"},
    "nodegroups": [{"nodegroupName": "general"}],
}
STARTS = 11


def typed(value: Json, shape: Json) -> Json:
    """The simulator reads query strings and forms as text, and botocore wants each parameter's own name and type."""
    match shape.type_name:
        case "structure":
            names = {member.serialization.get("name", name): name for name, member in shape.members.items()}
            given = {names.get(key, key): member for key, member in value.items() if member is not None}
            return {name: typed(it, shape.members[name]) for name, it in given.items() if name in shape.members}
        case "list":
            return [typed(item, shape.member) for item in (value if isinstance(value, list) else [value])]
        case "integer" | "boolean" if isinstance(value, str):
            return json.loads(value)
    return value


def as_python(exchange: Json, host: Host) -> Json:
    if exchange["action"].startswith("kubernetes:"):
        url, authority = host.about["authenticator"]
        body = exchange["input"]["body"] and json.dumps(exchange["input"]["body"])
        where = {"host": urlsplit(url).netloc, "authority": authority}
        return where | {"method": exchange["method"], "path": exchange["path"], "body": body}
    service, operation = split(exchange["action"])
    parameters = typed(exchange["input"], operation_model(exchange["action"]).input_shape)
    return {"service": service, "method": xform_name(operation), "parameters": parameters}


def cold_start(host: Host, function: str, program: Path | str, *arguments: str) -> float:
    started = host.order("coldStart", function=function, program=str(program), arguments=arguments)
    if "Ok" not in started["outcome"]:
        raise RuntimeError(f"{function} failed: {started['outcome']}")
    return float(started["seconds"]) * 1000


def race(function: str) -> tuple[int, float, float]:
    """The number of calls, and the median milliseconds of the binary and of Python, started in turns."""
    with hosting(SMALLEST, "anyone") as host:
        next(step for step in host.steps() if step["invoked"] and step["invoked"][0] == function)
        host.order("overhear")
        cold_start(host, function, binaries() / function)
        calls = [as_python(exchange, host) for exchange in host.order("overhear")]
        imitation = [sys.executable, str(Path(__file__).with_name("imitation.py")), json.dumps(calls)]
        pairs = [
            (cold_start(host, function, binaries() / function), cold_start(host, function, *imitation))
            for _ in range(STARTS)
        ]
    return len(calls), statistics.median(it[0] for it in pairs), statistics.median(it[1] for it in pairs)


def zip_megabytes(function: str) -> float:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(binaries() / function, "bootstrap")
    return len(packed.getvalue()) / 1e6


def rows() -> Iterator[list[object]]:
    reference = scenario("reference", soakMinutes=1, **CONTROLS) | {"hooks": ANSWERS}
    reference["deliveries"] = [{"event": {"id": "bench", "request": reference["request"]}}]
    with hosting(reference) as host:
        record_of(host.rehearse(), "Upgraded")
        usage, functions = host.order("usage"), [name for name, _ in host.about["functions"]]
    for function in functions:
        (calls, rust, python), size = race(function), zip_megabytes(function)
        memory = usage[function]["peakKib"] / 1024
        start = [calls, f"{rust:.1f} ms", f"{python:.0f} ms", f"{python / rust:.0f}"]
        yield [f"`{function}`", *start, f"{size:.1f} MB", f"{memory:.0f} MiB"]


def measure() -> Iterator[str]:
    heading = ["Function", "Calls", "Cold start", "Python", "Times faster", "Zip", "Memory"]
    return table(heading, rows())
