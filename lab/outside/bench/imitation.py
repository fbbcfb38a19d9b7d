"""A Lambda function in Python that makes the calls it is given, and decides nothing.

It imports no more than such a function would, since its start is what is measured.
"""

import http.client
import json
import os
import ssl
import sys
from typing import Any

import boto3


def call_all(calls: list[dict[str, Any]]) -> None:
    clients: dict[str, Any] = {}
    cluster: http.client.HTTPSConnection | None = None
    for call in calls:
        if "service" in call:
            if call["service"] not in clients:
                clients[call["service"]] = boto3.client(call["service"], os.environ["AWS_REGION"])
            client = clients[call["service"]]
            try:
                reply = getattr(client, call["method"])(**call["parameters"])
                if "Body" in reply:
                    reply["Body"].read()
            except client.exceptions.ClientError:
                pass
        else:
            # As the function that it imitates, it asks for the version on new connections.
            if cluster is None or call["path"] == "/version":
                trust = ssl.create_default_context(cadata=call["authority"])
                cluster = http.client.HTTPSConnection(call["host"], context=trust)
            cluster.request(call["method"], call["path"], call["body"])
            cluster.getresponse().read()


runtime = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
runtime.request("GET", "/2018-06-01/runtime/invocation/next")
json.load(runtime.getresponse())
call_all(json.loads(sys.argv[1]))
runtime.request("POST", "/2018-06-01/runtime/invocation/id/response", "{}")
runtime.getresponse().read()
# Lambda's runtime would now wait for the next event.
runtime.request("GET", "/2018-06-01/runtime/invocation/next")
runtime.getresponse()
