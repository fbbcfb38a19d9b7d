"""Runs the judge that is named, or else all but those that run on request."""

import argparse
import sys
import time

from outside.judges import Objection, engine, example_hook, kubernetes, models, placement, rolls, terraform, validators

JUDGES = {
    "definitions": validators.definitions,
    "templates": validators.templates,
    "hook": example_hook.judge,
    "models": models.judge,
    "engine": engine.judge,
    "kubernetes": kubernetes.judge,
    "placement": placement.judge,
    "rolls": rolls.judge,
    "terraform": terraform.judge,
}
# Its provider takes 1.3 GB.
ON_REQUEST = {"terraform"}


def is_satisfied(name: str) -> bool:
    began = time.monotonic()
    try:
        seen = JUDGES[name]()
    except Objection as objection:
        print(f"FAILED {name}: {objection}", flush=True)
        return False
    print(f"ok     {name}: {seen} ({time.monotonic() - began:.0f} s)", flush=True)
    return True


parser = argparse.ArgumentParser(prog="scripts/judge")
parser.add_argument("judge", nargs="?", choices=JUDGES)
chosen = parser.parse_args().judge
verdicts = [is_satisfied(name) for name in JUDGES if name == chosen or (chosen is None and name not in ON_REQUEST)]
sys.exit(0 if all(verdicts) else 1)
