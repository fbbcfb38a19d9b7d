"""A simulation in a `stepup-lab host` process. It needs nothing but the standard library."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias

Json: TypeAlias = Any

PROJECT = Path(__file__).resolve().parents[2]
CREDENTIALS = {"aws_access_key_id": "AKIASIMULATEDPERSON", "aws_secret_access_key": "simulated"}


def binaries() -> Path:
    return Path(os.environ["STEPUP_BINARIES"])


def tool(name: str) -> Path:
    return Path(os.environ["STEPUP_TOOLS"], name)


def scenario_text(name: str) -> str:
    return (PROJECT / "tests/scenarios" / f"{name}.yaml").read_text()


class Host:
    def __init__(self, orders: IO[str], answers: IO[str], opening: Json) -> None:
        self._orders, self._answers, self._turn = orders, answers, threading.Lock()
        self.about: Json = self._say(opening)

    def _say(self, message: Json) -> Json:
        with self._turn:
            print(json.dumps(message), file=self._orders, flush=True)
            answer = self._answers.readline()
        if not answer:
            raise RuntimeError(f"stepup-lab ended at {json.dumps(message)[:200]}")
        return json.loads(answer)

    def order(self, name: str, **details: Json) -> Json:
        return self._say({"order": name, **details})

    def advance(self, seconds: float) -> datetime:
        return datetime.fromisoformat(self.order("advance", seconds=round(seconds))["now"])

    def now(self) -> datetime:
        return self.advance(0)

    def rehearse(self) -> Json:
        self.order("rehearse")
        return self.order("record")

    def steps(self) -> Iterator[Json]:
        """Starts a run on our own runner, and takes it one state at a time."""
        self.order("start")
        while (step := self.order("step"))["state"] is not None:
            yield step


@contextmanager
def hosting(scenario: str | dict[str, Json], audience: Literal["product", "anyone"] = "product") -> Iterator[Host]:
    text = scenario if isinstance(scenario, str) else json.dumps(scenario)
    command = [str(binaries() / "stepup-lab"), "host"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        yield Host(process.stdin, process.stdout, {"scenario": text, "binaries": str(binaries()), "audience": audience})
