"""The steps. Each looks before it acts, so that any call can be repeated."""

from collections.abc import Callable

from botocore.exceptions import ClientError

from infra.catalog.hardware import offered_on
from infra.catalog.serving import serving_for
from infra.clouds.aws import aws_client, aws_errors, error_code, error_message
from infra.core.errors import GemmaError, Unavailable
from infra.platforms.base import Done, Failed, Outcome, StepCall, Wait
from infra.platforms.ec2.account import Account, ensure_api_key
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.instances import Fleet, Instance
from infra.platforms.ec2.launch import Launch, LaunchSettings
from infra.platforms.ec2.names import DEFAULT_PROFILE, OPERATION_TAG

POLL_SECONDS = 5
STALE_READS = 6  # how often an instance that was just started may still be described as stopped
PROFILE_WAITS = 12  # EC2 learns of a new instance profile some seconds after IAM has made it
NO_ROOM_IN_ZONE = (
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "SpotMaxPriceTooLow",
    "Unsupported",  # the zone does not offer the type
)
QUOTAS = {
    "VcpuLimitExceeded": "Running On-Demand G and VT instances (L-DB2E81BA)",
    "MaxSpotInstanceCountExceeded": "All G and VT Spot Instance Requests (L-3819A6DF)",
}
REVERSIBLE_STEPS = ("launch", "boot", "resize", "start")


class Steps:
    def __init__(self, call: StepCall, fleet: Fleet) -> None:
        self._call, self._fleet = call, fleet
        self._target, self._facts, self._saved = (
            call.plan.target_as(Ec2Deployment),
            call.plan.facts,
            call.saved,
        )

    def take(self) -> Outcome:
        if "cause" in self._saved:
            return self._go_back()
        step: Callable[[], Outcome] = getattr(self, f"_{self._call.step}")
        try:
            outcome = step()
        except Unavailable:
            raise
        except GemmaError as error:
            outcome = Failed(error.cause, error.fix)
        if isinstance(outcome, Failed) and self._call.step in REVERSIBLE_STEPS and "was_type" in self._facts:
            return Wait(0, "Going back to how it was", {"cause": outcome.cause, "fix": outcome.fix})
        return outcome

    def _prepare(self) -> Outcome:
        settings = Account(self._target).launch_settings(make=True)
        ensure_api_key(self._target)
        return Done({"site": settings.model_dump_json()})

    def _launch(self) -> Outcome:
        operation_id = self._call.operation_id
        for instance in self._fleet.instances():
            if instance.tags.get(OPERATION_TAG) == operation_id:
                return Done({"instance": instance.id})
        settings, attempt = (
            LaunchSettings.model_validate_json(self._saved["site"]),
            int(self._saved.get("attempt", 0)),
        )
        request = Launch(self._target, serving_for(self._target)).request(
            settings, operation_id, attempt, self._call.annotations
        )
        # No hidden retries: lack of capacity is a 500. After a timeout, the next call resends the same token.
        ec2 = aws_client("ec2", self._target.region, attempts=1)
        with aws_errors("launch the instance"):
            try:
                return Done({"instance": ec2.run_instances(**request)["Instances"][0]["InstanceId"]})
            except ClientError as error:
                if waiting := self._wait_for_profile(settings, error):
                    return waiting
                if error_code(error) in NO_ROOM_IN_ZONE and attempt + 1 < len(settings.subnet_ids):
                    note = f"No room in {settings.subnet_ids[attempt]}; trying the next subnet"
                    return Wait(0, note, {"attempt": str(attempt + 1)})
                fix = "Try again later, add subnets in other zones, or choose another type or region."
                return self._explain(error, request["InstanceType"], ", ".join(settings.subnet_ids), fix)

    def _wait_for_profile(self, settings: LaunchSettings, error: ClientError) -> Wait | None:
        waits = int(self._saved.get("profile_waits", 0))
        is_unknown = "invalid iam instance profile" in error_message(error).lower()
        if is_unknown and settings.instance_profile == DEFAULT_PROFILE and waits < PROFILE_WAITS:
            return Wait(
                POLL_SECONDS, "EC2 does not know the new profile yet", {"profile_waits": str(waits + 1)}
            )
        return None

    def _boot(self) -> Outcome:
        instance = self._fleet.find(self._saved["instance"])
        if instance is None or instance.state == "pending":  # a new instance can be invisible for a while
            return Wait(POLL_SECONDS)
        if instance.state == "running":
            return Done()
        if instance.spot_request and (instance.terminating or instance.interrupted):
            self._remove(instance)  # or AWS would bring it up later, with nobody watching
        return Failed(
            instance.failure_reason or f"{instance.id} was shut down as it booted.", "Deploy again."
        )

    def _stop(self) -> Outcome:
        awake = [each for each in self._fleet.instances() if not each.terminating and each.state != "stopped"]
        for instance in awake:
            if instance.state == "running":
                self._fleet.stop(instance)
        return Wait(POLL_SECONDS) if awake else Done()

    def _resize(self) -> Outcome:
        instance, wanted = self._planned_instance(), self._target.instance_type or ""
        if instance.type == wanted:
            return Done()
        if instance.bills:
            self._fleet.stop(instance)
        else:
            self._fleet.resize(instance, wanted)
        return Wait(1)

    def _start(self) -> Outcome:
        instance = self._planned_instance()
        if "reads" not in self._saved:
            with aws_errors(f"start {instance.id}"):
                try:
                    started = self._fleet.start(instance)
                except ClientError as error:
                    fix = "Try again later, `scale` to another type, or `destroy` and `deploy` in any zone."
                    return self._explain(error, instance.type, "the instance's zone", fix)
            return Wait(1, save={"reads": "0"}) if started else Wait(POLL_SECONDS)
        if instance.bills:
            return Done() if instance.state == "running" else Wait(POLL_SECONDS)
        if (reads := int(self._saved["reads"]) + 1) < STALE_READS:
            return Wait(POLL_SECONDS, save={"reads": str(reads)})
        return Failed(
            instance.failure_reason or f"{instance.id} stopped again as it started.", "Try `start` again."
        )

    def _tidy(self) -> Outcome:
        return self._remove_all_but(self._saved.get("instance") or self._facts["instance"])

    def _terminate(self) -> Outcome:
        return self._remove_all_but(None)

    def _remove_all_but(self, kept: str | None) -> Outcome:
        if "spot_requests" in self._facts:  # even those whose instance has gone
            for request_id, instance_id in self._fleet.spot_requests().items():
                if instance_id != kept and request_id in self._facts["spot_requests"]:
                    self._fleet.cancel_spot_request(request_id)
        left = [each for each in self._fleet.existing() if each.id != kept]
        for instance in left:
            if not instance.terminating:
                self._remove(instance)
        return Wait(POLL_SECONDS) if left else Done()

    def _remove(self, instance: Instance) -> None:
        if instance.spot_request:  # first, or it launches a replacement
            self._fleet.cancel_spot_request(instance.spot_request)
        self._fleet.terminate(instance)

    def _planned_instance(self) -> Instance:
        instance = self._fleet.find(self._facts["instance"])
        if instance is None or instance.terminating:
            raise GemmaError(f"{self._facts['instance']} no longer exists.", "Run `deploy` for a new one.")
        return instance

    def _go_back(self) -> Outcome:
        """A failed replacement or resize leaves the earlier server as it was, if it can."""
        cause, fix = self._saved["cause"], self._saved["fix"]
        try:
            return self._restore() or Failed(f"{cause} The earlier instance is back as it was.", fix)
        except Unavailable:
            raise
        except GemmaError as error:
            return Failed(f"{cause} Going back failed too: {error.cause}", fix)

    def _restore(self) -> Wait | None:
        old = self._planned_instance()
        if isinstance(waiting := self._remove_newcomers(old), Wait):
            return waiting
        if old.type != self._facts["was_type"]:
            self._fleet.resize(old, self._facts["was_type"])
            return Wait(1)
        if old.bills or not self._facts["was_up"]:
            return None
        with aws_errors(f"start {old.id}"):
            try:
                return None if self._fleet.start(old) else Wait(POLL_SECONDS)
            except ClientError as error:
                raise GemmaError(self._explain(error, old.type, "its zone", "").cause) from error

    def _remove_newcomers(self, old: Instance) -> Wait | None:
        newcomers = [each for each in self._fleet.existing() if each.id != old.id and not each.terminating]
        for instance in newcomers:
            self._remove(instance)
        return Wait(POLL_SECONDS) if newcomers else None

    def _explain(self, error: ClientError, instance_type: str, where: str, capacity_fix: str) -> Failed:
        """For lack of capacity or quota. Any other error is raised again."""
        code, region = error_code(error), self._target.region
        if code in NO_ROOM_IN_ZONE:
            return Failed(f"EC2 has no capacity for a {instance_type} in {where} ({code}).", capacity_fix)
        if code not in QUOTAS:
            raise error
        needed = "".join(
            f" by {each.vcpus} vCPUs" for each in offered_on("ec2") if each.name == instance_type
        )
        return Failed(
            f"A {instance_type} would exceed the account's GPU quota in {region} ({code}).",
            f"In Service Quotas, raise {QUOTAS[code]}{needed}, or stop another GPU instance.",
        )
