"""asl-validator on the definitions, and cfn-lint on the templates. Each must also reject a broken copy."""

import json
import logging
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

from samtranslator.translator.transform import transform
from samtranslator.yaml_helper import yaml_parse

from outside.host import PROJECT, tool
from outside.judges import require

# A DeletionPolicy beside the functions' UpdateReplacePolicy would reach their versions, and delete them.
ACCEPTED_RULES = ["W3011"]
# SAM joins an inline definition from its lines, and cfn-lint recurses once for each of them.
CFN_LINT = "import sys; from cfnlint.runner import main; sys.setrecursionlimit(10_000); sys.exit(main())"


def complaints(command: list[str], document: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "document.json")
        path.write_text(document)
        ran = subprocess.run([*command, str(path)], capture_output=True, text=True, check=False)
    return f"exit code {ran.returncode}\n{ran.stdout}{ran.stderr}" if ran.returncode else ""


def substituted(definition: str) -> str:
    def value(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        service, kind = ("lambda", "function") if name.endswith("Function") else ("states", "stateMachine")
        return "aws" if name == "Partition" else f"arn:aws:{service}:us-west-2:111122223333:{kind}:{name}"

    return re.sub(r"\$\{([\w:]+)\}", value, definition)


def definitions() -> str:
    command = [str(tool("node/node_modules/.bin/asl-validator")), "--json-path"]
    paths = [*PROJECT.glob("statemachine/*.asl.json"), *PROJECT.glob("infra/**/*.asl.json")]
    require(paths, "there is no definition")
    for path in paths:
        text = substituted(path.read_text())
        found = complaints(command, text)
        require(not found, f"{path.name}: {found}")
        require(complaints(command, text.replace('"Next": "', '"Next": "Not ', 1)), "a dangling Next passed")
    return f"asl-validator accepts {len(paths)} definitions"


def transformed(path: Path) -> str:
    """As `sam deploy` would send it, with the definitions inline so that they are linted too."""
    template = yaml_parse(path.read_text())
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        if "DefinitionUri" in properties:
            properties["Definition"] = json.loads((path.parent / properties.pop("DefinitionUri")).read_text())
        for key, uploaded in [("CodeUri", "s3://bucket/code"), ("TemplateURL", "https://bucket.example/template")]:
            if key in properties:
                properties[key] = uploaded
    if "Transform" in template:
        # SAM would ask IAM for the names of its managed policies, of which the template uses none.
        template = transform(template, {}, Mock(load=dict))
    return json.dumps(template, indent=1)


def templates() -> str:
    logging.getLogger("samtranslator.metrics").setLevel(logging.ERROR)
    command = [sys.executable, "-c", CFN_LINT, "--ignore-checks", *ACCEPTED_RULES, "--"]
    paths = [path for path in PROJECT.glob("infra/**/*.yaml") if "\nResources:" in path.read_text()]
    for path in paths:
        found = complaints(command, transformed(path))
        require(not found, f"{path.name}: {found}")
    misspelt = transformed(PROJECT / "infra/template.yaml").replace("s3:GetObject", "s3:GetObjcet")
    require("getobjcet" in complaints(command, misspelt).lower(), "a misspelt action passed")
    return f"cfn-lint accepts {len(paths)} templates"
