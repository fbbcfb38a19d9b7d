"""Runs the measurement that is named, or all of them."""

import argparse

from outside.bench import functions, rollout, scale, upgrades

MEASUREMENTS = {
    "upgrades": upgrades.measure,
    "functions": functions.measure,
    "plan": scale.plan,
    "fleet": scale.fleet,
    "wide": scale.wide,
    "rollout": rollout.measure,
}

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("measurement", nargs="?", choices=MEASUREMENTS)
chosen = parser.parse_args().measurement
for name, measure in MEASUREMENTS.items():
    if chosen in (None, name):
        for line in [f"## {name}", "", *measure(), ""]:
            print(line, flush=True)
