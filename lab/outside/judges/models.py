"""botocore's models on the simulator's replies. SDKs skip what they do not know, so a misnamed member would be lost."""

import base64
import io
import json
from collections.abc import Iterator
from xml.etree import ElementTree

import boto3
from botocore import xform_name
from botocore.parsers import create_parser
from botocore.validate import ParamValidator

from outside.host import CREDENTIALS, Json, hosting
from outside.judges import require, traffic
from outside.scenarios import scenario
from outside.services import operation_model, split

# Any call may get these, and the models leave them out.
COMMON_ERRORS = {"AccessDenied", "AccessDeniedException", "ValidationError", "PreconditionFailed"}

# SSM sends this list empty, although its shape, which requests share, wants an item.
EMPTY_LIST = "Invalid length for parameter InvalidParameters, value: 0"

ENTRY = {"clusterName": "shop", "principalArn": "arn:aws:iam::111122223333:role/stepup-reader"}
# What the rehearsals do not ask.
OTHER_CALLS: dict[str, Json] = {
    "eks:CreateAccessEntry": ENTRY | {"kubernetesGroups": ["stepup:reader"]},
    "eks:UpdateAccessEntry": ENTRY | {"kubernetesGroups": ["stepup:reader"]},
    "eks:DescribeAccessEntry": ENTRY,
    "eks:DeleteAccessEntry": ENTRY,
    "eks:DescribeAddonConfiguration": {"addonName": "coredns", "addonVersion": "v1.14.3-eksbuild.11"},
    "ec2:DescribeRegions": {},
    "autoscaling:StartInstanceRefresh": {"AutoScalingGroupName": "workers"},
    "iam:GetRole": {"RoleName": "stepup-reader"},
    "sts:GetCallerIdentity": {},
    "cloudformation:DescribeStacks": {"StackName": "eks-stepup"},
    "cloudformation:ListExports": {},
    "ssm:GetParameter": {"Name": "/aws/service/bottlerocket/aws-k8s-1.34/x86_64/latest/image_id"},
    "s3:PutObject": {"Bucket": "stepup-rehearsal", "Key": "a", "Body": b"{}"},
    "s3:ListObjectsV2": {"Bucket": "stepup-rehearsal"},
}


def other_exchanges() -> list[Json]:
    with hosting(scenario("self-managed-group", {"noAccessEntry": "reader"})) as host:
        host.order("overhear")
        for action, parameters in OTHER_CALLS.items():
            service, operation = split(action)
            client = boto3.client(service, host.about["region"], endpoint_url=host.about["endpoint"], **CREDENTIALS)
            getattr(client, xform_name(operation))(**parameters)
        heard: list[Json] = host.order("overhear")
        return heard


def without_nulls(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: without_nulls(member) for key, member in value.items() if member is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def unknown_elements(element: ElementTree.Element, shape: Json) -> Iterator[str]:
    if shape.type_name == "list" and shape.serialization.get("flattened"):
        yield from unknown_elements(element, shape.member)
        return
    known = {}
    if shape.type_name == "structure":
        known = {member.serialization.get("name", name): member for name, member in shape.members.items()}
    elif shape.type_name == "list":
        known = {shape.member.serialization.get("name", "member"): shape.member}
    for child in element:
        if child.tag in known:
            yield from unknown_elements(child, known[child.tag])
        else:
            yield f"{shape.name} has no member {child.tag}"


def unknown_values(value: Json, shape: Json) -> Iterator[str]:
    if shape.type_name == "structure":
        for name in value.keys() & shape.members.keys():
            yield from unknown_values(value[name], shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            yield from unknown_values(item, shape.member)
    elif shape.type_name == "string" and shape.enum and value not in shape.enum:
        yield f"{shape.name} has no value {value}"


def invalid(value: Json, shape: Json) -> list[str]:
    report: str = ParamValidator().validate(value, shape).generate_report()
    return [line.split(", must be one of")[0] for line in report.splitlines() if EMPTY_LIST not in line]


def faults_on_the_wire(body: bytes, protocol: str, shape: Json) -> list[str]:
    if "payload" in shape.serialization:
        return []
    if protocol in ("json", "rest-json"):
        return invalid(without_nulls(json.loads(body)), shape)
    if protocol == "smithy-rpc-v2-cbor":
        return invalid(create_parser(protocol).parse_data_item(io.BufferedReader(io.BytesIO(body))), shape)
    if not body:
        return []
    root = ElementTree.fromstring(body)
    return list(unknown_elements(root[0] if protocol == "query" else root, shape))


def faults_of(exchange: Json) -> list[str]:
    operation, body = operation_model(exchange["action"]), base64.b64decode(exchange["reply"])
    shape, protocol = operation.output_shape, exchange["headers"].get("smithy-protocol")
    protocol = f"smithy-{protocol}" if protocol else operation.service_model.protocol
    reply = {"status_code": exchange["status"], "headers": exchange["headers"], "body": body}
    parsed = create_parser(protocol).parse(reply, shape)
    del parsed["ResponseMetadata"]
    if exchange["status"] >= 300:
        code, modelled = parsed["Error"]["Code"], {error.error_code for error in operation.error_shapes}
        return [f"it has no error {code}"] if modelled and code not in modelled | COMMON_ERRORS else []
    if shape is None:
        return []
    return [*faults_on_the_wire(body, protocol, shape), *invalid(parsed, shape), *unknown_values(parsed, shape)]


def require_sharp_eyes(heard: list[Json]) -> None:
    for action, right, wrong in [
        ("eks:DescribeCluster", b'"endpoint"', b'"endPoint"'),
        ("eks:DescribeCluster", b'"ACTIVE"', b'"Active"'),
        ("ec2:DescribeSubnets", b"cidrBlock", b"CidrBlock"),
    ]:
        exchange = next(it for it in heard if it["action"] == action)
        spoilt = base64.b64encode(base64.b64decode(exchange["reply"]).replace(right, wrong))
        require(faults_of(exchange | {"reply": spoilt}), f"{wrong!r} passed in {action}")


def judge() -> str:
    heard = [it for it in traffic.exchanges() + other_exchanges() if not it["action"].startswith("kubernetes:")]
    distinct = list({(it["action"], it["reply"]): it for it in heard}.values())
    faults = sorted({f"{it['action']}: {fault}" for it in distinct for fault in faults_of(it)})
    with hosting(scenario("up-to-date")) as host:
        actions = set(host.about["actions"])
    faults += [f"{it}: no reply was seen" for it in actions - {it["action"] for it in heard if it["status"] < 300}]
    require(not faults, "\n" + "\n".join(faults))
    require_sharp_eyes(heard)
    return f"{len(distinct)} distinct replies of all {len(actions)} operations fit botocore's models"
