"""Runs eksupgrade on the reference cluster and the simulator's clock, in an environment of its own."""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from unittest.mock import patch

import boto3

from outside.host import Host, hosting, scenario_text


def upgrade(host: Host, version: str, flags: list[str]) -> None:
    # Only now, because it makes its clients as it is imported.
    from eksupgrade.cli import app

    app(["shop", version, host.about["region"], "--no-interactive", *flags], standalone_mode=False)


def of_groups(member: str) -> set[str]:
    eks = boto3.client("eks")
    names = eks.list_nodegroups(clusterName="shop")["nodegroups"]
    return {eks.describe_nodegroup(clusterName="shop", nodegroupName=name)["nodegroup"][member] for name in names}


def main() -> None:
    flags = [argument for argument in sys.argv[1:] if argument.startswith("--")]
    versions = [argument for argument in sys.argv[1:] if argument not in flags]
    with hosting(scenario_text("reference"), "anyone") as host, patch.object(time, "sleep", host.advance):
        os.environ["AWS_ENDPOINT_URL"], began = host.about["endpoint"], host.now()
        with redirect_stdout(sys.stderr):
            for version in versions:
                upgrade(host, version, flags)
        reported = host.now() - began
        while of_groups("version") != {versions[-1]}:
            # A group shows its update only eventually.
            if (host.advance(5) - began - reported).seconds > 60 and of_groups("status") == {"ACTIVE"}:
                break
        if of_groups("version") != {versions[-1]}:
            raise RuntimeError("eksupgrade did not bring the groups to the target")
        print(json.dumps({"reported": reported.seconds, "finished": (host.now() - began).seconds}))


main()
