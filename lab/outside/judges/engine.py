"""moto's Step Functions engine runs the shipped definitions with the real binaries, and must agree with our runner."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import unquote
from wsgiref.types import StartResponse, WSGIEnvironment

import boto3
from moto.core.config import default_user_config
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from outside.host import CREDENTIALS, PROJECT, Host, Json, hosting
from outside.judges import Objection, require
from outside.scenarios import scenario

PARSER = "moto.stepfunctions.parser"
COMPONENT = f"{PARSER}.asl.component"
CHILD_TASK = f"{COMPONENT}.state.exec.state_task.service.state_task_service_sfn.StateTaskServiceSfn"
ACCEPTANCE = ["kube-proxy-tag", "version-flapping", "bottlerocket-stack", "ubuntu-join"]
# Through every retry of a poll, then a Catch in the child, and out by the Fail state.
OUTAGE = {"error": {"action": "eks:DescribeUpdate", "code": "ServerException", "times": 39}}
PATIENCE_SECONDS = 300


def mend_moto(host: Host, patches: ExitStack) -> None:
    """Puts it on the simulator's clock, and fills three gaps in what it does of AWS."""

    def now() -> str:
        return host.now().isoformat()

    def wait(seconds: float) -> None:
        # A rollout's runs are our runner's, and go on meanwhile.
        host.order("runFor", seconds=round(seconds))

    def as_api_names(_task: object, parameters: Json, **_names: str) -> None:
        if "Name" in parameters:
            parameters["name"] = parameters.pop("Name")
        parameters["input"] = json.dumps(parameters.pop("Input"))
        parameters["stateMachineArn"] = parameters.pop("StateMachineArn")

    def as_state_names(_task: object, response: Json, **_names: str) -> None:
        for key in list(response):
            value = response.pop(key)
            response[key[0].upper() + key[1:]] = str(value) if key.endswith("Date") else value

    for target, replacement in {
        f"{COMPONENT}.state.wait.wait_function.wait_function.WaitFunction._wait_interval": (
            lambda _wait, env, wait_seconds: wait(wait_seconds)
        ),
        f"{COMPONENT}.common.retry.retrier_decl.time": SimpleNamespace(sleep=wait),
        f"{COMPONENT}.state.state.StateData": lambda **data: data | {"EnteredTime": now()},
        f"{PARSER}.backend.execution_worker.ExecutionData": lambda **data: data | {"StartTime": now()},
        f"{CHILD_TASK}._normalise_parameters": as_api_names,
        f"{CHILD_TASK}._normalise_response": as_state_names,
    }.items():
        patches.enter_context(patch(target, replacement))


@contextmanager
def step_functions(host: Host) -> Iterator[Json]:
    """A client of moto, whose Lambda is the host's."""
    moto = DomainDispatcherApplication(create_backend_app)

    def serve(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        invocation = re.fullmatch(r"/2015-03-31/functions/(.+)/invocations", environ["PATH_INFO"])
        if not invocation:
            answer: Iterable[bytes] = moto(environ, start)
            return answer
        outcome = host.order("invoke", function=unquote(invocation[1]), payload=json.loads(Request(environ).data))
        if "Ok" in outcome:
            return Response(json.dumps(outcome["Ok"]))(environ, start)
        return Response(outcome["Err"]["cause"], headers={"X-Amz-Function-Error": "Unhandled"})(environ, start)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with ExitStack() as patches:
        patches.callback(server.shutdown)
        account = host.about["cluster"].split(":")[4]
        patches.enter_context(patch.dict(os.environ, MOTO_PORT=str(server.port), MOTO_ACCOUNT_ID=account))
        mend_moto(host, patches)
        endpoint = f"http://127.0.0.1:{server.port}"
        yield boto3.client("stepfunctions", host.about["region"], endpoint_url=endpoint, **CREDENTIALS)


def deploy(client: Json, host: Host, names: list[str]) -> str:
    """Gives the ARN of the last."""
    values = {key: name for name, key in [*host.about["functions"], host.about["fleetFunction"]]} | {"Partition": "aws"}
    for name in names:
        text = (PROJECT / f"statemachine/{name}.asl.json").read_text()
        definition = re.sub(r"\$\{(\w+)\}", lambda placeholder: values[placeholder[1]], text)
        role = "arn:aws:iam::111122223333:role/machine"
        made = client.create_state_machine(name=f"eks-stepup-{name}", definition=definition, roleArn=role)
        values[f"{name.title()}StateMachine"] = made["stateMachineArn"]
    return str(made["stateMachineArn"])


def outcome_of(client: Json, execution: str) -> Json:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        described = client.describe_execution(executionArn=execution)
        if described["status"] == "SUCCEEDED":
            return {"Ok": json.loads(described["output"])}
        if described["status"] != "RUNNING":
            return {"Err": {"error": described["error"], "cause": described["cause"]}}
        time.sleep(0.2)
    raise Objection(f"{execution} did not end")


def on_moto(document: Json) -> tuple[Json, Json]:
    with hosting(document) as host, step_functions(host) as client:
        # Our runner's name for it, so that even the idempotency tokens must agree.
        machine, name = deploy(client, host, ["fleet"] if "fleet" in document else ["leg", "upgrade"]), "rehearsal-1"
        execution = f"{machine.replace(':stateMachine:', ':execution:')}:{name}"
        host.order("admit", arn=execution)
        client.start_execution(
            stateMachineArn=machine, name=name, input=json.dumps(document.get("fleet") or document["request"])
        )
        outcome = outcome_of(client, execution)
        host.order("seeOff", outcome=outcome)
        client.delete_state_machine(stateMachineArn=machine)
        return outcome, host.order("record")["record"]


def compare(name: str, document: Json, error: str | None) -> int:
    with hosting(document) as host:
        ours = host.rehearse()["record"]
    outcome, theirs = on_moto(document)
    require(outcome.get("Err", {}).get("error") == error, f"{name} ended as {outcome}")
    require(not theirs["violations"], f"{name} broke {theirs['violations']}")
    # Each engine draws its own jitter, so after a retry only the times may differ.
    for key in ["writes", "result", "seconds"] if error is None else ["writes"]:
        require(ours[key] == theirs[key], f"{name}: the {key} differ\n ours: {ours[key]}\n moto: {theirs[key]}")
    for key in ["outcome", "stages" if "fleet" in document else "toVersion", "findings"]:
        require(ours["result"][key] == theirs["result"][key], f"{name}: the {key} differ: {theirs['result']}")
    return len(theirs["writes"])


def rollout(**faults_of_dev: Json) -> Json:
    document = scenario("fleet-in-two-stages")
    # Nobody answers an execution of moto's.
    del document["fleet"]["stages"][1]["approval"]
    document["clusters"][1]["faults"] = [{name: fault} for name, fault in faults_of_dev.items()]
    return document


def judge() -> str:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    default_user_config["stepfunctions"]["execute_state_machine"] = True
    writes = sum(compare(name, scenario(name), None) for name in ACCEPTANCE)
    writes += compare("an outage", scenario("kube-proxy-tag", OUTAGE), "Stepup.Failed")
    writes += compare("a rollout", rollout(), None)
    writes += compare(
        "a rollout that fails", rollout(updateFails={"code": "Unknown", "message": "No"}), "Stepup.Failed"
    )
    return f"moto and our runner agree on {len(ACCEPTANCE) + 3} outcomes and {writes} writes"
