"""From the simulator's actions to botocore's models."""

from functools import cache

import botocore.session

from outside.host import Json

BOTOCORE_NAMES = {"states": "stepfunctions", "monitoring": "cloudwatch", "servicequotas": "service-quotas"}


def split(action: str) -> tuple[str, str]:
    service, operation = action.split(":")
    return BOTOCORE_NAMES.get(service, service), operation


@cache
def _service_model(service: str) -> Json:
    return botocore.session.get_session().get_service_model(service)


def operation_model(action: str) -> Json:
    service, operation = split(action)
    return _service_model(service).operation_model(operation)
