"""SageMaker's control plane and runtime, with STS. Requests are checked against botocore's own model.

with Sagemaker(vllm) as aws:      # set AWS_ENDPOINT_URL=aws.url
    aws.broken = True             # containers die while loading
    aws.patience = 100            # ticks for which it restarts them before it says so
    aws.no_capacity = {"ml.g6.xlarge"}
    aws.quota = 1                 # instances of each type
    aws.fail("CreateEndpoint", "ThrottlingException"); aws.lose_reply("UpdateEndpoint")

An endpoint moves one tick for each DescribeEndpoint. Streams are cut into parts that end anywhere.
"""

import functools
import itertools
import json
import re
import struct
import threading
import zlib
from dataclasses import dataclass

import botocore.session
from botocore.validate import ParamValidator

from tests.standins.wire import Call, Reply, Standin

ACCOUNT = "123456789012"
TICKS = 3
PING_FAILED = "The primary container for production variant AllTraffic did not pass the ping health check."
NO_CAPACITY = "Unable to provision requested ML compute capacity due to InsufficientInstanceCapacity error."
IDENTITY = (
    f"<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::{ACCOUNT}:user/bot</Arn>"
    f"<Account>{ACCOUNT}</Account></GetCallerIdentityResult></GetCallerIdentityResponse>"
)


class Refusal(Exception):
    def __init__(self, message, code="ValidationException", status=400, **more):
        headers = {"x-amzn-ErrorType": code}
        self.reply = Reply({"__type": code, "message": message, **more}, status, headers)


@functools.cache
def service_model():
    return botocore.session.get_session().get_service_model("sagemaker")


def check(value, shape):
    """What botocore leaves to the service: enums, upper limits and patterns."""
    size, rules = value if isinstance(value, int | float) else len(value), shape.metadata
    pattern = rules.get("pattern", "")
    if size > rules.get("max", size) or value not in rules.get("enum", [value]):
        raise Refusal(f"Value '{value}' at '{shape.name}' failed to satisfy constraint")
    if pattern and r"\p" not in pattern and not re.fullmatch(pattern, value):
        raise Refusal(f"Value '{value}' at '{shape.name}' must match {pattern}")
    if shape.type_name == "structure":
        for name, member in value.items():
            check(member, shape.members[name])
    elif shape.type_name == "map":
        for key, member in value.items():
            check(key, shape.key)
            check(member, shape.value)
    elif shape.type_name == "list":
        for member in value:
            check(member, shape.member)


def frame(payload, kind="PayloadPart"):
    """One message of AWS's event stream."""
    message_type = "event" if kind == "PayloadPart" else "exception"
    fields = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def arn(kind, name):
    return f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:{kind}/{name.lower()}"


@dataclass
class Hosted:
    config: str
    status: str
    modified: int
    count: int = 0
    type: str = ""
    reason: str = ""
    pending: tuple = ()  # the configuration and the count that it is moving to
    ticks: int = TICKS


class Sagemaker(Standin):
    def __init__(self, vllm):
        super().__init__()
        self.vllm = vllm
        self.models, self.configs, self.endpoints, self.tags = {}, {}, {}, {}
        self.roles = {f"arn:aws:iam::{ACCOUNT}:role/gemma-sre-sagemaker"}
        self.broken, self.no_capacity, self.quota = False, set(), 4
        self.patience = TICKS
        self.part_bytes = 37
        self.break_streams_after = None  # this many parts
        self.others = None  # another stand-in's `answer`, for other services
        self.operations = []
        self._failures, self._lost = {}, set()
        self._clock, self._lock = itertools.count(1_790_000_000), threading.Lock()

    def fail(self, operation, code, status=400, times=3):
        self._failures[operation] = [Refusal("Injected.", code, status)] * times

    def lose_reply(self, operation):
        self._lost.add(operation)

    def billing(self):
        return [each for each in self.endpoints.values() if each.status != "Failed"]

    def answer(self, call):
        scope = re.search(
            r"^AWS4-HMAC-SHA256 Credential=[^/]+/\d{8}/[\w-]+/(\w+)/", call.headers.get("Authorization", "")
        )
        try:
            if not scope:
                raise Refusal("Missing Authentication Token", "MissingAuthenticationTokenException", 403)
            if scope[1] == "sts":
                return Reply(IDENTITY)
            if scope[1] != "sagemaker":
                return self.others(call)
            if invoked := re.fullmatch(r"/endpoints/([\w-]+)/invocations(-response-stream)?", call.path):
                return self._invoke(call, invoked[1], bool(invoked[2]))
            with self._lock:
                return self._control(call.headers["X-Amz-Target"].removeprefix("SageMaker."), call.json())
        except Refusal as refusal:
            return refusal.reply

    def _begin(self, operation):
        self.operations.append(operation)
        if self._failures.get(operation):
            raise self._failures[operation].pop()

    def _control(self, operation, request):
        self._begin(operation)
        shapes = service_model().operation_model(operation)
        check(request, shapes.input_shape)
        reply = getattr(self, "_" + botocore.xform_name(operation))(request) or {}
        if shapes.output_shape:
            report = ParamValidator().validate(reply, shapes.output_shape)
            assert not report.has_errors(), report.generate_report()
        if operation in self._lost:
            self._lost.remove(operation)
            raise Refusal("Lost.", "InternalFailure", 500)
        return Reply(reply)

    def _add(self, table, kind, name, request, value=None):
        if name in table:
            raise Refusal(f'Cannot create already existing {kind} "{arn(kind, name)}".')
        table[name] = value or request | {"CreationTime": next(self._clock)}
        self.tags[arn(kind, name)] = _checked_tags(request.get("Tags", []))
        return arn(kind, name)

    def _find(self, table, kind, name):
        if name not in table:
            raise Refusal(f'Could not find {kind} "{name}".')
        return table[name]

    def _drop(self, table, kind, name):
        self._find(table, kind, name)
        del table[name], self.tags[arn(kind, name)]

    def _list(self, table, kind, key, request):
        """One to a page."""
        names = [name for name in table if request.get("NameContains", "") in name]
        at = int(request.get("NextToken", 0))
        page = [
            {f"{key}Name": name, f"{key}Arn": arn(kind, name), "CreationTime": table[name]["CreationTime"]}
            for name in names[at : at + 1]
        ]
        return {f"{key}s": page} | ({"NextToken": str(at + 1)} if at + 1 < len(names) else {})

    def _describe(self, table, kind, key, request):
        name = request[f"{key}Name"]
        found = {field: value for field, value in self._find(table, kind, name).items() if field != "Tags"}
        return found | {f"{key}Arn": arn(kind, name)}

    def _list_tags(self, request):
        return {"Tags": self._find(self.tags, "resource", request["ResourceArn"])}

    def _add_tags(self, request):
        before = self._find(self.tags, "resource", request["ResourceArn"])
        merged = {tag["Key"]: tag for tag in before + request["Tags"]}
        self.tags[request["ResourceArn"]] = _checked_tags(list(merged.values()))
        return {"Tags": request["Tags"]}

    def _create_model(self, request):
        if (role := request["ExecutionRoleArn"]) not in self.roles:
            raise Refusal(f'The execution role ARN "{role}" is invalid. Please ensure that the role exists.')
        if ".dkr.ecr." not in request["PrimaryContainer"]["Image"]:
            raise Refusal("Using non-ECR image without Vpc repository access mode is not supported.")
        return {"ModelArn": self._add(self.models, "model", request["ModelName"], request)}

    def _describe_model(self, request):
        return self._describe(self.models, "model", "Model", request)

    def _list_models(self, request):
        return self._list(self.models, "model", "Model", request)

    def _delete_model(self, request):
        self._drop(self.models, "model", request["ModelName"])

    def _create_endpoint_config(self, request):
        (variant,) = request["ProductionVariants"]
        self._find(self.models, "model", variant["ModelName"])
        if ("InstanceType" in variant) == ("InstancePools" in variant):
            raise Refusal("Specify either InstanceType or InstancePools.")
        name = request["EndpointConfigName"]
        return {"EndpointConfigArn": self._add(self.configs, "endpoint-config", name, request)}

    def _describe_endpoint_config(self, request):
        return self._describe(self.configs, "endpoint-config", "EndpointConfig", request)

    def _list_endpoint_configs(self, request):
        return self._list(self.configs, "endpoint-config", "EndpointConfig", request)

    def _delete_endpoint_config(self, request):
        name = request["EndpointConfigName"]
        assert not any(name in (each.config, *each.pending) for each in self.billing()), "It is in use."
        self._drop(self.configs, "endpoint-config", name)

    def _variant(self, config):
        return self._find(self.configs, "endpoint configuration", config)["ProductionVariants"][0]

    def _types(self, config):
        variant = self._variant(config)
        pools = sorted(variant.get("InstancePools", []), key=lambda pool: pool["Priority"]) or [variant]
        return [pool["InstanceType"] for pool in pools]

    def _admit(self, config, count):
        self._find(self.models, "model", self._variant(config)["ModelName"])
        wanted = self._types(config)[0]
        if count + sum(each.count for each in self.billing() if each.type == wanted) > self.quota:
            message = (
                f"The account-level service limit '{wanted} for endpoint usage' is {self.quota} Instances."
            )
            raise Refusal(message, "ResourceLimitExceeded")

    def _create_endpoint(self, request):
        name, config = request["EndpointName"], request["EndpointConfigName"]
        count = self._variant(config)["InitialInstanceCount"]
        self._admit(config, count)
        hosted = Hosted(config, "Creating", next(self._clock), pending=(config, count))
        hosted.ticks = self.patience if self.broken else TICKS
        return {"EndpointArn": self._add(self.endpoints, "endpoint", name, request, hosted)}

    def _settled(self, request, allowed=("InService",)):
        hosted = self._find(self.endpoints, "endpoint", request["EndpointName"])
        if hosted.status not in allowed:
            raise Refusal(f'Cannot update in-progress endpoint "{request["EndpointName"]}".')
        return hosted

    def _move(self, request, hosted, status, pending=()):
        hosted.status, hosted.pending, hosted.ticks, hosted.modified = (
            status,
            pending,
            TICKS,
            next(self._clock),
        )
        return {"EndpointArn": arn("endpoint", request["EndpointName"])}

    def _update_endpoint(self, request):
        hosted, config = self._settled(request), request["EndpointConfigName"]
        if config == hosted.config:
            raise Refusal("Cannot update endpoint with the currently in use endpoint configuration.")
        count = self._variant(config)["InitialInstanceCount"]
        self._admit(config, count)
        return self._move(request, hosted, "Updating", (config, count))

    def _update_endpoint_weights_and_capacities(self, request):
        hosted, (asked,) = self._settled(request), request["DesiredWeightsAndCapacities"]
        assert asked["VariantName"] == self._variant(hosted.config)["VariantName"]
        self._admit(hosted.config, asked["DesiredInstanceCount"] - hosted.count)
        return self._move(request, hosted, "Updating", (hosted.config, asked["DesiredInstanceCount"]))

    def _delete_endpoint(self, request):
        self._move(request, self._settled(request, ("InService", "Failed")), "Deleting")

    def _describe_endpoint(self, request):
        name = request["EndpointName"]
        self._tick(name, self._find(self.endpoints, "endpoint", name))
        hosted = self._find(self.endpoints, "endpoint", name)
        found = {
            "EndpointName": name,
            "EndpointArn": arn("endpoint", name),
            "EndpointConfigName": hosted.config,
            "EndpointStatus": hosted.status,
            "CreationTime": 1_790_000_000,
            "LastModifiedTime": hosted.modified,
        }
        if hosted.count:
            counts = {"CurrentInstanceCount": hosted.count, "DesiredInstanceCount": hosted.count}
            found["ProductionVariants"] = [variant := {"VariantName": "AllTraffic", **counts}]
            if len(self._types(hosted.config)) > 1:
                variant["InstancePools"] = [
                    {"InstanceType": hosted.type, "CurrentInstanceCount": hosted.count}
                ]
        return found | ({"FailureReason": hosted.reason} if hosted.reason else {})

    def _tick(self, name, hosted):
        hosted.ticks -= 1
        if hosted.ticks:
            return
        if hosted.status == "Deleting":
            self._drop(self.endpoints, "endpoint", name)
        elif hosted.pending:
            (config, count), hosted.pending, hosted.modified = hosted.pending, (), next(self._clock)
            free = [each for each in self._types(config) if each not in self.no_capacity]
            hosted.reason = PING_FAILED if self.broken else "" if free else NO_CAPACITY
            hosted.status = "Failed" if hosted.reason and hosted.status == "Creating" else "InService"
            if not hosted.reason:
                hosted.config, hosted.count, hosted.type = config, count, free[0]
                settings = self.models[self._variant(config)["ModelName"]]["PrimaryContainer"]["Environment"]
                self.vllm.model = settings["SM_VLLM_SERVED_MODEL_NAME"]
                self.vllm.context = int(settings["SM_VLLM_MAX_MODEL_LEN"])

    def _invoke(self, call, name, streaming):
        self._begin("InvokeEndpointWithResponseStream" if streaming else "InvokeEndpoint")
        if name not in self.endpoints or not self.endpoints[name].count:
            raise Refusal(f"Endpoint {name} of account {ACCOUNT} not found.", "ValidationError")
        assert call.headers["Content-Type"] == "application/json"
        path = "/v1/chat/completions" if "messages" in call.json() else "/v1/completions"
        reply = self.vllm.answer(Call("POST", path, {}, call.headers, call.body))
        if reply.status != 200:
            said = json.dumps(reply.body)
            message = f'Received error ({reply.status}) from primary with message "{said}".'
            raise Refusal(message, "ModelError", 424, OriginalStatusCode=reply.status, OriginalMessage=said)
        if not streaming:
            return Reply(b"".join(reply.body), headers=reply.headers)
        return Reply(self._parts(reply.body), headers={"Content-Type": "application/vnd.amazon.eventstream"})

    def _parts(self, chunks):
        size = self.part_bytes
        parts = (chunk[at : at + size] for chunk in chunks for at in range(0, len(chunk), size))
        yield from map(frame, itertools.islice(parts, self.break_streams_after))
        if self.break_streams_after is not None:
            yield frame(b'{"Message": "The stream broke.", "ErrorCode": "StreamBroken"}', "ModelStreamError")


def _checked_tags(tags):
    if len(tags) > 50 or not all(re.fullmatch(r"[\w .:/=+@-]{0,256}", tag["Value"]) for tag in tags):
        raise Refusal("A tag's value failed to satisfy its constraint, or there are too many tags.")
    return tags
