"""Scenario files as data, to be changed before they are run."""

import yaml

from outside.host import Json, scenario_text


def scenario(name: str, *faults: Json, **request: Json) -> dict[str, Json]:
    document: dict[str, Json] = yaml.load(scenario_text(name), _Loader)
    if request:
        document["request"].update(request)
    if faults:
        document["faults"] = [*document.get("faults", []), *faults]
    return document


class _Loader(yaml.SafeLoader):
    """Leaves dates as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)
