"""The example for Terraform, planned by OpenTofu and the AWS provider while runs move the simulated cluster."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from outside.host import PROJECT, Host, Json, binaries, hosting, tool
from outside.judges import require
from outside.scenarios import scenario

ADDONS = ["coredns", "kube-proxy", "vpc-cni"]
SUBNETS = ["subnet-0a", "subnet-0b"]
VARIABLES = {
    "cluster_name": "shop",
    "first_version": "1.34",
    "cluster_role_arn": "arn:aws:iam::111122223333:role/cluster",
    "node_role_arn": "arn:aws:iam::111122223333:role/node",
    "subnet_ids": SUBNETS,
}
IMPORTS = {
    "aws_eks_cluster.this": "shop",
    "aws_eks_node_group.system": "shop:system",
    **{f'aws_eks_addon.this["{name}"]': f"shop:{name}" for name in ADDONS},
}
NO_CHANGES, CHANGES = 0, 2


def made_by_the_example() -> Json:
    document = scenario("versions-in-ssm", targetVersion="current")
    network = {"subnetIds": SUBNETS, "endpointPublicAccess": True, "endpointPrivateAccess": False}
    document["subnets"] = [{"SubnetId": it} for it in SUBNETS]
    document["cluster"] |= {
        "roleArn": VARIABLES["cluster_role_arn"],
        "resourcesVpcConfig": network,
        "accessConfig": {"authenticationMode": "API"},
    }
    sizes = {"minSize": 2, "desiredSize": 2, "maxSize": 4}
    document["nodegroups"][0] |= {"nodeRole": VARIABLES["node_role_arn"], "subnets": SUBNETS, "scalingConfig": sizes}
    return document


@dataclass
class Tofu:
    folder: Path
    endpoint: str

    def run(self, *arguments: str, expected: int = 0) -> str:
        environment = os.environ | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "TF_CLI_CONFIG_FILE": str(self.folder / "tofurc"),
            "CHECKPOINT_DISABLE": "1",
        }
        command = [str(tool("tofu/bin/tofu")), *arguments, "-no-color"]
        ran = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        require(
            ran.returncode == expected, f"tofu {arguments[0]} exited with {ran.returncode}\n{ran.stdout}{ran.stderr}"
        )
        return ran.stdout

    def adopt(self, source: str) -> None:
        mirror = json.dumps(str(tool("tofu/plugins")))
        imports = [f"import {{\n  to = {to}\n  id = {json.dumps(name)}\n}}\n" for to, name in IMPORTS.items()]
        (self.folder / "tofurc").write_text(
            f"provider_installation {{\n  filesystem_mirror {{ path = {mirror} }}\n}}\n"
        )
        (self.folder / "main.tf").write_text(source)
        (self.folder / "imports.tf").write_text("".join(imports))
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(VARIABLES))
        self.run("init")
        planned = self.run("plan")
        require("0 to add, 0 to change, 0 to destroy" in planned, f"the cluster is not the example's\n{planned}")
        self.run("apply", "-auto-approve")

    def plan(self, expected: int) -> str:
        return self.run("plan", "-detailed-exitcode", expected=expected)


def plan_through(host: Host, tofu: Tofu, request: Json, outcome: str) -> int:
    """Plans whenever an update has ended, before the run has taken another step, and at the end. Gives how often."""
    host.order("ask", request={"cluster": "shop"} | request)
    plans = 1
    while (step := host.order("step"))["state"] is not None:
        if step["invoked"] and "EKS finished" in step["invoked"][1].get("Ok", {}).get("note", ""):
            tofu.plan(NO_CHANGES)
            plans += 1
    result = host.order("record")["record"]["result"]
    require(result["outcome"] == outcome and plans > 3, f"{result['summary']} ({plans} plans)")
    tofu.plan(NO_CHANGES)
    return plans


def with_literals(source: str, versions: Json) -> str:
    """As most people write it, with the `versions` of a result."""
    values = {f"{resource}/{key}": value for resource, it in versions.items() for key, value in it.items()}
    return re.sub(r"zipmap\(.*?\n  \)", json.dumps(values), source, flags=re.DOTALL)


@contextmanager
def serving(document: Json, folder: Path) -> Iterator[Json]:
    (folder / "scenario.json").write_text(json.dumps(document))
    command = [str(binaries() / "stepup"), "sim", "serve", str(folder / "scenario.json"), "--speed", "200", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert process.stdout
        try:
            banner = ""
            while not banner.rstrip().endswith("}"):
                banner += process.stdout.readline() or "}"
            yield json.loads(banner)
        finally:
            process.terminate()


def plan_as_a_user(folder: Path) -> int:
    """Follows the guide with the command line, against `stepup sim serve`. Gives how often it planned."""
    with serving(made_by_the_example(), folder) as banner:
        tofu = Tofu(folder, banner["endpoint"])
        for arguments in (
            ["enrol", "shop", "--publish-versions", "--yes"],
            ["start", "shop", "--to", "next"],
            ["rollback", "shop"],
        ):
            environment = os.environ | {"AWS_ENDPOINT_URL": tofu.endpoint}
            command = [str(binaries() / "stepup"), *arguments]
            ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
            require(
                ran.returncode == 0, f"stepup {arguments[0]} exited with {ran.returncode}\n{ran.stdout}{ran.stderr}"
            )
            tofu.plan(NO_CHANGES)
    return 3


def validate_the_deployment(tofu: Tofu) -> None:
    for name in ("imports.tf", "terraform.tfvars.json"):
        (tofu.folder / name).unlink()
    (tofu.folder / "main.tf").write_text((PROJECT / "infra/examples/terraform-deployment/main.tf").read_text())
    tofu.run("validate")


def judge() -> str:
    source = (PROJECT / "infra/examples/terraform/main.tf").read_text()
    with hosting(made_by_the_example(), "anyone") as host, tempfile.TemporaryDirectory() as folder:
        before = host.rehearse()["record"]["result"]["versions"]
        tofu = Tofu(Path(folder), host.about["endpoint"])
        tofu.adopt(source)
        tofu.plan(NO_CHANGES)
        plans = 1 + plan_through(host, tofu, {"targetVersion": "1.35"}, "Upgraded")

        (tofu.folder / "main.tf").write_text(with_literals(source, before))
        require(re.search(r'version += "1.35" -> "1.34"', tofu.plan(CHANGES)), "literal versions planned no downgrade")
        (tofu.folder / "main.tf").write_text(source)

        plans += plan_through(host, tofu, {"targetVersion": "previous", "rollback": True}, "RolledBack")
        plans += plan_as_a_user(tofu.folder)
        validate_the_deployment(tofu)
    return f"{plans} plans through an upgrade and a rollback were empty, and one with literal versions was not"
