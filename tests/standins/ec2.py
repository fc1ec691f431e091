"""EC2, strict where moto is lax. Time passes by one tick at each DescribeInstances, never by the clock.

with Vllm() as vllm, Ec2(vllm) as aws:        # a running instance relays its port 8000 to `vllm`
    aws.no_capacity.add(SUBNETS[0])           # a subnet, or an instance type
    aws.fail("RunInstances", "VcpuLimitExceeded")
    aws.lose_reply("RunInstances")            # the call takes effect, and the caller sees a 503
    aws.broken = True                         # servers die as they load, and the instance powers off
    aws.routes[SUBNETS[0]] = {"gatewayId": "igw-1"}    # or None; the others have the main table's NAT gateway
    aws.existing(), aws.billing(), aws.most_billing, aws.requests("RunInstances")

An instance with no way out starts no server and writes only to its console.
A new instance is invisible for `lateness` ticks. A ClientToken is remembered within its zone.
"""

import base64
import re
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from tests.standins.ec2_account import AMI, GROUP, PROFILE, SUBNETS, Account
from tests.standins.ec2_wire import AwsError, Relay, loopback_address, nested, xml
from tests.standins.wire import Reply, Standin

PORT = 8000
NEXT_STATE = {"pending": "running", "stopping": "stopped", "shutting-down": "terminated"}
GPU_TYPE = re.compile(r"g(4dn|5|6|6e|7e)\.(2|4|8|12|16|24|48)?xlarge")
BY_USER, BY_ITSELF = "Client.UserInitiatedShutdown", "Client.InstanceInitiatedShutdown"
NAT = {"natGatewayId": "nat-1"}
CUT_OFF = """[  OK  ] Reached target Network is Online.
[   41.2] cloud-init[911]: gemma-sre boot: ERROR Could not read the secret gemma-sre/api-key. Connect timeout
[  OK  ] Reached target System Power Off.
"""
TICKS_TO_CHANGE, TICKS_TO_DIE = 2, 5
JSON_SERVICES = {"AmazonSSM": "ssm", "secretsmanager": "secretsmanager", "Logs_20140328": "logs"}


@dataclass
class Instance:
    id: str
    type: str
    tags: dict
    launch: dict = field(default_factory=dict)  # the RunInstances request
    state: str = "pending"
    reason: str | None = None
    spot_request: str | None = None
    hidden_for: int = 0
    ticks: int = 0  # in this state
    address: str = field(default_factory=loopback_address)
    since: datetime = field(default_factory=lambda: datetime.now(UTC))
    relay: Relay | None = None

    @property
    def user_data(self):
        return base64.b64decode(self.launch["UserData"]).decode()

    @property
    def interface(self):
        return _interface(self.launch)

    @property
    def facets(self):
        return self.tags | {"instance-state-name": self.state, "instance-type": self.type}

    def described(self):
        return {
            "instanceId": self.id,
            "instanceType": self.type,
            "instanceState": {"name": self.state},
            "stateReason": self.reason and {"code": self.reason, "message": f"{self.reason}: it happened"},
            "privateIpAddress": None if self.state == "terminated" else self.address,
            "launchTime": self.since.isoformat(),
            "instanceLifecycle": self.spot_request and "spot",
            "spotInstanceRequestId": self.spot_request,
            "tagSet": _tag_set(self.tags),
        }


@dataclass
class SpotRequest:
    instance: Instance
    tags: dict
    persistent: bool
    state: str = "active"


class Ec2(Standin):
    def __init__(self, server=None, lateness=3):
        super().__init__()
        self.server, self.lateness = server, lateness
        self.instances, self.spot_requests = {}, {}
        self.account = Account(self.instances)
        self.images = {AMI: {"device": "/dev/sda1", "gib": 75}}
        self.ingress = []  # the security group's rules, as EC2's XML names them
        self.routes = {}  # the default route of each subnet that has a table of its own
        self.gives_addresses = set()  # the subnets with MapPublicIpOnLaunch
        self.no_capacity = set()
        self.broken = False
        self.most_billing = 0
        self.actions = []  # ("ec2:RunInstances", request), in order
        self._tokens, self._faults, self._lock = {}, defaultdict(deque), threading.RLock()

    def existing(self):
        return [each for each in self.instances.values() if each.state != "terminated"]

    def billing(self):
        return [each for each in self.instances.values() if each.state in ("pending", "running")]

    def requests(self, operation):
        return [request for action, request in self.actions if action.endswith(f":{operation}")]

    def fail(self, operation, code, times=1, status=400):
        self._faults[operation].extend([(AwsError(code, status=status), False)] * times)

    def lose_reply(self, operation):
        self._faults[operation].append((AwsError("Unavailable", status=503), True))

    def add(self, tags, instance_type="g6.xlarge", **more):
        instance = Instance(f"i-{len(self.instances) + 1:017x}", instance_type, tags, **more)
        self.instances[instance.id] = instance
        return instance

    def interrupt(self, instance):
        self.spot_requests[instance.spot_request].state = "open"
        self.move(instance, "stopped", "Server.SpotInstanceShutdown")

    def move(self, instance, state, reason=None):
        instance.state, instance.reason, instance.ticks = state, reason, 0
        self.most_billing = max(self.most_billing, len(self.billing()))
        if instance.relay:
            instance.relay = instance.relay.close()
        if state == "running" and self.server and not self.broken and self._is_online(instance):
            self.server.api_key = self.account.secrets["gemma-sre/api-key"]
            instance.relay = Relay((instance.address, PORT), ("127.0.0.1", urlsplit(self.server.url).port))
        request = self.spot_requests.get(instance.spot_request)
        if state == "terminated" and request and request.persistent and request.state != "cancelled":
            request.instance = self.add({}, instance.type, spot_request=instance.spot_request)

    def __exit__(self, *details):
        for instance in self.instances.values():
            if instance.relay:
                instance.relay.close()
        super().__exit__(*details)

    def answer(self, call):
        with self._lock:
            if target := call.headers.get("X-Amz-Target"):
                return self._answer_json(*target.split("."), call.json())
            request = nested(call.form())
            operation = request.pop("Action")
            try:
                result = self._perform("ec2", operation, getattr(self, f"_{_snake(operation)}"), request)
            except AwsError as error:
                errors = {"Errors": {"Error": {"Code": error.code, "Message": error.message}}}
                return Reply(xml({"Response": errors}), error.status)
            return Reply(xml({f"{operation}Response": result}))

    def _answer_json(self, service, operation, request):
        try:
            if JSON_SERVICES[service] == "logs":
                if request.get("limit") == 1 and any(map(self._is_online, self.existing())):
                    return Reply({"events": [{"timestamp": request["startTime"], "message": "Starting."}]})
                raise AwsError("ResourceNotFoundException", "The specified log group does not exist.")
            handler = getattr(self.account, _snake(operation))
            return Reply(self._perform(JSON_SERVICES[service], operation, handler, request))
        except AwsError as error:
            return Reply({"__type": error.code, "message": error.message}, error.status)

    def _perform(self, service, operation, handler, request):
        self.actions.append((f"{service}:{operation}", request))
        if not self._faults[operation]:
            return handler(request)
        error, takes_effect = self._faults[operation].popleft()
        if takes_effect:
            handler(request)
        raise error

    def _tick(self):
        for each in list(self.instances.values()):
            if each.hidden_for:
                each.hidden_for -= 1
                continue
            each.ticks += 1
            dies = self.broken or not self._is_online(each)
            if each.state in NEXT_STATE and each.ticks >= TICKS_TO_CHANGE:
                self.move(each, NEXT_STATE[each.state], each.reason)
            elif each.state == "running" and dies and not each.relay and each.ticks >= TICKS_TO_DIE:
                self.move(each, "stopping", BY_ITSELF)

    def _is_online(self, instance):
        subnet = instance.interface.get("SubnetId")
        route = self.routes.get(subnet, NAT) or {"state": "blackhole"}
        is_public = (
            subnet in self.gives_addresses or instance.interface.get("AssociatePublicIpAddress") == "true"
        )
        return route.get("state") != "blackhole" and (is_public or "gatewayId" not in route)

    def _describe_instances(self, request):
        shown = [each for each in self.instances.values() if not each.hidden_for]
        found = [{"instancesSet": [each.described()]} for each in shown if _matches(each.facets, request)]
        self._tick()
        return {"reservationSet": found}

    def _run_instances(self, request):
        key = (request["ClientToken"], _interface(request)["SubnetId"])
        if key in self._tokens:
            if self._tokens[key].launch != request:
                raise AwsError("IdempotentParameterMismatch")
            return {"instancesSet": [self._tokens[key].described()]}
        self._check_launch(request)
        tags = {spec["ResourceType"]: _checked_tags(spec["Tag"]) for spec in request["TagSpecification"]}
        _check_metadata_tags(tags["instance"], request)
        market = request.get("InstanceMarketOptions")
        if "spot-instances-request" in tags and not market:
            raise AwsError("InvalidParameterValue", "'spot-instances-request' is not a valid taggable type")
        self._check_capacity(_interface(request)["SubnetId"], request["InstanceType"])
        instance = self.add(
            tags["instance"], request["InstanceType"], launch=request, hidden_for=self.lateness
        )
        if market:
            instance.spot_request = f"sir-{len(self.spot_requests):08x}"
            persistent = market["SpotOptions"].get("SpotInstanceType") == "persistent"
            spot_tags = tags.get("spot-instances-request", {})
            self.spot_requests[instance.spot_request] = SpotRequest(instance, spot_tags, persistent)
        self._tokens[key] = instance
        self.move(instance, "pending")
        return {"instancesSet": [instance.described()]}

    def _check_launch(self, request):
        image = self.images.get(request["ImageId"])
        if not image:
            raise AwsError("InvalidAMIID.NotFound", f"The image id '[{request['ImageId']}]' does not exist")
        (disk,) = request["BlockDeviceMapping"]
        user_data = base64.b64decode(request["UserData"])
        spot = request.get("InstanceMarketOptions", {}).get("SpotOptions", {})
        stops = spot.get("InstanceInterruptionBehavior") in ("stop", "hibernate")
        profile = next(iter(request["IamInstanceProfile"].values()))
        for holds, code in (
            (request["MinCount"] == request["MaxCount"] == "1", "InvalidParameterValue"),
            (len(request["ClientToken"]) <= 64 and request["ClientToken"].isascii(), "InvalidParameterValue"),
            (GPU_TYPE.fullmatch(request["InstanceType"]), "InvalidParameterValue"),
            (_interface(request)["SubnetId"] in SUBNETS, "InvalidSubnetID.NotFound"),
            (_interface(request)["SecurityGroupId"] == [GROUP], "InvalidGroup.NotFound"),
            (125 <= int(disk["Ebs"].get("Throughput", 125)) <= 3000 / 4, "InvalidParameterValue"),  # by IOPS
            (profile.endswith(PROFILE), "InvalidParameterValue"),
            (len(user_data) <= 16_384 and user_data.startswith(b"#!"), "InvalidUserData.Malformed"),
            (disk["DeviceName"] == image["device"], "InvalidBlockDeviceMapping"),
            (int(disk["Ebs"]["VolumeSize"]) >= image["gib"], "InvalidBlockDeviceMapping"),
            ((spot.get("SpotInstanceType") == "persistent") == stops, "InvalidParameterCombination"),
        ):
            if not holds:
                raise AwsError(code)

    def _check_capacity(self, *wanted):
        if self.no_capacity.intersection(wanted):
            raise AwsError("InsufficientInstanceCapacity", "We do not have sufficient capacity.", 500)

    def _named(self, instance_id, *states):
        instance = self.instances.get(instance_id)
        if not instance or instance.hidden_for:
            raise AwsError("InvalidInstanceID.NotFound")
        if states and instance.state not in states:
            raise AwsError("IncorrectInstanceState", f"{instance_id} is {instance.state}")
        return instance

    def _start_instances(self, request):
        instance = self._named(*request["InstanceId"], "stopped", "pending", "running")
        if instance.spot_request and self.spot_requests[instance.spot_request].state == "open":
            raise AwsError("IncorrectSpotRequestState")
        if instance.state == "stopped":
            self._check_capacity(instance.interface["SubnetId"], instance.type)
            instance.since = datetime.now(UTC)
            self.move(instance, "pending")
        return {}

    def _stop_instances(self, request):
        instance = self._named(*request["InstanceId"], "running", "stopping", "stopped")
        if instance.spot_request and not self.spot_requests[instance.spot_request].persistent:
            raise AwsError("UnsupportedOperation", "It is associated with a one-time Spot Instance request.")
        if instance.state == "running":
            self.move(instance, "stopping", BY_USER)
        return {}

    def _terminate_instances(self, request):
        instance = self._named(*request["InstanceId"])
        if instance.state not in ("shutting-down", "terminated"):
            self.move(instance, "shutting-down", BY_USER)
        return {}

    def _modify_instance_attribute(self, request):
        instance = self._named(request["InstanceId"], "stopped")
        if instance.spot_request:
            raise AwsError("UnsupportedOperation", "Modifying 'instanceType' is not supported for spot.")
        instance.type = request["InstanceType"]["Value"]
        return {}

    def _create_tags(self, request):
        for instance in map(self._named, request["ResourceId"]):
            merged = instance.tags | {tag["Key"]: tag.get("Value", "") for tag in request["Tag"]}
            instance.tags = _checked_tags([{"Key": key, "Value": value} for key, value in merged.items()])
            _check_metadata_tags(instance.tags, instance.launch)
        return {}

    def _describe_spot_instance_requests(self, request):
        found = [
            {
                "spotInstanceRequestId": key,
                "state": each.state,
                "instanceId": each.instance.id,
                "tagSet": _tag_set(each.tags),
            }
            for key, each in self.spot_requests.items()
            if _matches(each.tags, request)
        ]
        return {"spotInstanceRequestSet": found}

    def _cancel_spot_instance_requests(self, request):
        for key in request["SpotInstanceRequestId"]:
            self.spot_requests[key].state = "cancelled"
        return {}

    def _describe_spot_price_history(self, request):
        return {"spotPriceHistorySet": []}

    def _describe_images(self, request):
        (ami,) = request["ImageId"]
        if not (image := self.images.get(ami)):
            raise AwsError("InvalidAMIID.NotFound")
        disk = {"deviceName": image["device"], "ebs": {"volumeSize": image["gib"]}}
        return {
            "imagesSet": [{"imageId": ami, "rootDeviceName": image["device"], "blockDeviceMapping": [disk]}]
        }

    def _describe_subnets(self, request):
        wanted = request.get("SubnetId", [])  # the account has no default VPC
        if not set(wanted) <= set(SUBNETS):
            raise AwsError("InvalidSubnetID.NotFound")
        public = {each: str(each in self.gives_addresses).lower() for each in wanted}
        return {
            "subnetSet": [
                {"subnetId": each, "vpcId": "vpc-1", "mapPublicIpOnLaunch": public[each]} for each in wanted
            ]
        }

    def _describe_route_tables(self, request):
        def table(association, route):
            routes = [{"destinationCidrBlock": "10.0.0.0/16", "gatewayId": "local"}]
            routes += [{"destinationCidrBlock": "0.0.0.0/0", "state": "active"} | route] if route else []
            return {"vpcId": "vpc-1", "associationSet": [association], "routeSet": routes}

        own = [table({"subnetId": subnet, "main": "false"}, route) for subnet, route in self.routes.items()]
        return {"routeTableSet": [*own, table({"main": "true"}, NAT)]}

    def _get_console_output(self, request):
        instance = self._named(
            request["InstanceId"], *(["running"] if request.get("Latest") == "true" else [])
        )
        return {"output": base64.b64encode(b"" if self._is_online(instance) else CUT_OFF.encode()).decode()}

    def _describe_security_groups(self, request):
        if request["GroupId"] != [GROUP]:
            raise AwsError("InvalidGroup.NotFound")
        return {"securityGroupInfo": [{"groupId": GROUP, "ipPermissions": self.ingress}]}


def _interface(launch):
    if "NetworkInterface" not in launch:
        return launch
    if "SubnetId" in launch or "SecurityGroupId" in launch:
        raise AwsError("InvalidParameterCombination")
    (interface,) = launch["NetworkInterface"]
    return interface


def _snake(operation):
    return re.sub("(?<=.)(?=[A-Z])", "_", operation).lower()


def _tag_set(tags):
    return [{"key": key, "value": value} for key, value in tags.items()]


def _checked_tags(tags):
    if len(tags) > 50 or any(len(tag["Key"]) > 128 or len(tag["Value"]) > 256 for tag in tags):
        raise AwsError("InvalidParameterValue", "A tag is too long, or there are too many")
    return {tag["Key"]: tag["Value"].strip() for tag in tags}


def _check_metadata_tags(tags, launch):
    is_served = launch.get("MetadataOptions", {}).get("InstanceMetadataTags") == "enabled"
    if is_served and not all(re.fullmatch(r"[\w+=,.:@-]+", key, re.ASCII) for key in tags):
        raise AwsError("InvalidParameterValue", "That is not a valid tag key for instance metadata")


def _matches(tags, request):
    return all(
        any(fnmatchcase(tags.get(each["Name"].removeprefix("tag:"), ""), value) for value in each["Value"])
        for each in request.get("Filter", ())
    )
