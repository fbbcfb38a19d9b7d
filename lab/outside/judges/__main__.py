"""Runs the judges that are named, or all of them."""

import argparse
import sys
import time

from outside.judges import Objection, engine, example_hook, kubernetes, models, placement, rolls, validators

JUDGES = {
    "definitions": validators.definitions,
    "templates": validators.templates,
    "hook": example_hook.judge,
    "models": models.judge,
    "engine": engine.judge,
    "kubernetes": kubernetes.judge,
    "placement": placement.judge,
    "rolls": rolls.judge,
}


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
verdicts = [is_satisfied(name) for name in JUDGES if chosen in (None, name)]
sys.exit(0 if all(verdicts) else 1)
