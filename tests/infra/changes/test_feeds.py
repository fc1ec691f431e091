from datetime import UTC, datetime
from pathlib import Path

import pytest
from google.cloud import run_v2

from infra.changes.base import MAX_CHANGES, FeedContext, IncompleteRead, TrackedService, mentions
from infra.changes.registry import change_feeds
from infra.core.environment import Environment
from infra.core.errors import SourceDenied, SourceError, SourceThrottled
from infra.logsources.base import LogRef, Window
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloud_run import CloudRun, Hosted, ready_condition
from tests.standins.cloudtrail import CloudTrail

ONSET = 1_796_000_000
WINDOW = Window(ONSET - 1800, ONSET)
ON_AWS = LogRef("cloudwatch", "/ecs/checkout", "eu-west-1")
ON_RUN = LogRef(
    "gcp",
    'resource.labels.service_name="checkout" AND resource.labels.location="us-east4"',
    project="my-project",
)
SERVICE = "projects/my-project/locations/us-east4/services/checkout"


def no_waiting(*_):
    return 0


def environment(url=None):
    return Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=url)


def read(name, ref=ON_AWS, url=None, shared_limit=no_waiting):
    (feed,) = [
        feed
        for feed in change_feeds(
            [TrackedService("checkout", [ref])], FeedContext(environment(url), None, shared_limit)
        )
        if feed.name == name
    ]
    return feed.between(WINDOW)


@pytest.fixture
def trail(monkeypatch):
    with CloudTrail() as standin:
        standin.requests_a_second = None
        monkeypatch.setenv("AWS_ENDPOINT_URL", standin.url)
        yield standin


@pytest.fixture
def logging():
    with CloudLogging() as standin:
        yield standin


@pytest.fixture
def run():
    with CloudRun() as standin:
        yield standin


def test_cloudtrail_puts_the_services_own_changes_before_newer_ones(trail):
    arn = "arn:aws:ecs:eu-west-1:123456789012:service/shop/checkout"
    trail.add(ONSET - 600, "ecs:UpdateService", resources=["shop", arn])
    trail.add(ONSET - 60, "s3:PutBucketPolicy", who="bob", resources=["invoices"])
    trail.add(ONSET - 7200, "ecs:DeleteService", resources=[arn])

    ours, other = read("CloudTrail")
    assert (ours.who, ours.what) == ("alice", "ecs:UpdateService on service/shop/checkout, shop")
    assert (ours.related, ours.at) == (True, datetime.fromtimestamp(ONSET - 600, UTC))
    assert ours.link.endswith("cloudtrailv2/home?region=eu-west-1#/events/event-0")
    assert (other.who, other.related) == ("bob", False)


def test_cloudtrail_leaves_out_reads_failures_and_machine_noise(trail):
    trail.add(ONSET - 1, "ecs:DescribeServices", read_only=True)
    trail.add(ONSET - 2, "ecs:UpdateService", errorCode="AccessDenied")
    for noise in (
        "logs:CreateLogStream",
        "sts:AssumeRole",
        "ssm:UpdateInstanceInformation",
        "logs:StartQuery",
    ):
        trail.add(ONSET - 3, noise, resources=["/ecs/checkout"])
    assert read("CloudTrail") == []


def test_request_parameters_tie_a_change_to_the_service_but_are_never_shown(trail):
    parameters = {"functionName": "checkout", "environment": {"variables": {"PLAIN": "tuesday-lemon"}}}
    identity = {"arn": "arn:aws:sts::123456789012:assumed-role/deploy/ci"}
    action = "lambda:UpdateFunctionConfiguration20150331v2"
    trail.add(ONSET - 5, action, who=None, requestParameters=parameters, userIdentity=identity)

    (change,) = read("CloudTrail")
    assert (change.who, change.what) == ("assumed-role/deploy/ci", "lambda:UpdateFunctionConfiguration")
    assert change.related
    assert "tuesday-lemon" not in change.model_dump_json()


def test_a_repeated_change_is_shown_once_and_the_list_is_short(trail):
    for second in range(20):
        trail.add(ONSET - second, "ecs:RunTask", resources=["checkout"])
        trail.add(ONSET - second, "sqs:CreateQueue", resources=[f"queue-{second}"])
    changes = read("CloudTrail")
    assert len(changes) == MAX_CHANGES
    assert [change.at.timestamp() for change in changes if "RunTask" in change.what] == [ONSET]


def test_a_busy_account_costs_few_requests_shows_an_earlier_deploy_and_says_what_was_not_read(trail):
    trail.add(ONSET - 1500, "ecs:UpdateService", resources=["checkout"])
    for second in range(400):
        trail.add(ONSET - second, "logs:CreateLogStream")
    oldest_read = f"{datetime.fromtimestamp(ONSET - 199, UTC):%H:%M:%S}"
    with pytest.raises(IncompleteRead, match=f"too many events.*before {oldest_read}") as partly:
        read("CloudTrail")
    assert [change.what for change in partly.value.changes] == ["ecs:UpdateService on checkout"]
    assert len(trail.calls) == 12


def test_look_ups_keep_to_cloudtrails_quota(trail):
    trail.requests_a_second = 2
    for second in range(150):
        trail.add(ONSET - second, "logs:CreateLogStream")
    assert read("CloudTrail", shared_limit=None) == []
    assert len(trail.calls) == 3


def test_what_was_read_is_kept_when_a_later_page_fails(trail):
    for second in range(60):
        trail.add(ONSET - second, "ecs:UpdateService" if second == 0 else "logs:CreateLogStream")
    trail.fail("broken", after=1)
    with pytest.raises(IncompleteRead) as partly:
        read("CloudTrail")
    assert [change.what for change in partly.value.changes] == ["ecs:UpdateService"]


def test_a_throttled_look_up_is_tried_again(trail):
    trail.add(ONSET - 1, "ecs:UpdateService")
    trail.fail("throttled", times=1)
    assert len(read("CloudTrail")) == 1


def test_cloudtrail_names_the_missing_permission(trail):
    trail.fail("denied")
    with pytest.raises(
        SourceDenied, match=r"^CloudTrail could not be read: that needs cloudtrail:LookupEvents\.$"
    ):
        read("CloudTrail")


def test_missing_credentials_are_not_called_a_missing_permission(trail, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(SourceError, match="no usable AWS credentials"):
        read("CloudTrail")


def test_an_outage_of_cloudtrail_costs_one_request(trail):
    trail.fail("broken")
    with pytest.raises(SourceError, match=r"^CloudTrail could not be read: it answered with an error\.$"):
        read("CloudTrail")
    assert len(trail.calls) == 1


def test_plain_moto_which_lacks_the_call_costs_one_line(moto):
    with pytest.raises(SourceError, match=r"^CloudTrail could not be read: it answered with an error\.$"):
        read("CloudTrail")


def add_revision(run, at, image="shop:1", failure="", **variables):
    hosted = run.hosted.setdefault(SERVICE, Hosted(SERVICE))
    name = f"checkout-{len(hosted.revisions) + 1:05}"
    hosted.revisions[name] = run_v2.Revision(
        name=f"{SERVICE}/revisions/{name}",
        create_time=datetime.fromtimestamp(at, UTC),
        creator="ci@example.com",
        containers=[
            {"image": image, "env": [{"name": key, "value": value} for key, value in variables.items()]}
        ],
        conditions=[ready_condition(failure)],
    )


def test_a_revision_says_which_settings_changed_and_never_their_values(run):
    add_revision(run, ONSET - 90_000, POOL="tuesday", ZONE="a")
    add_revision(run, ONSET - 600, "shop:2", POOL="lemon", ZONE="a")
    add_revision(run, ONSET - 300, "shop:2", "It did not start.", POOL="lemon")

    changes = read("Cloud Run revisions", ON_RUN, run.url)
    assert [change.what for change in changes] == [
        "New revision checkout-00003, which failed: changed $ZONE",
        "New revision checkout-00002: changed image, $POOL",
    ]
    assert (changes[0].who, changes[0].related) == ("ci@example.com", True)
    assert len(run.calls) == 1


def test_a_service_that_cloud_run_does_not_have_has_no_revisions(run):
    assert read("Cloud Run revisions", ON_RUN, run.url) == []


def test_revisions_name_the_missing_permission(run):
    run.reject("GET", "PERMISSION_DENIED", "Permission denied on resource.")
    with pytest.raises(SourceDenied, match=r"run\.revisions\.list"):
        read("Cloud Run revisions", ON_RUN, run.url)


def audit(logging, at, method, resource, who="alice@example.com", **more):
    payload = {"methodName": method, "resourceName": resource, "authenticationInfo": {"principalEmail": who}}
    log = f"projects/{logging.project}/logs/cloudaudit.googleapis.com%2Factivity"
    logging.add([(at, {"protoPayload": payload | more})], logName=log)


def test_the_audit_log_shows_peoples_changes_with_the_services_own_first(logging):
    update = "google.cloud.run.v2.Services.UpdateService"
    audit(logging, ONSET - 600, update, SERVICE, request={"password": "tuesday-lemon"}, status={})
    audit(logging, ONSET - 60, "v1.compute.firewalls.patch", "projects/my-project/global/firewalls/db")
    audit(logging, ONSET - 50, "SetIamPolicy", "projects/my-project", status={"code": 7})
    audit(logging, ONSET - 40, "io.k8s.core.v1.configmaps.update", "core/v1/x", who="system:kube-scheduler")
    logging.add([(ONSET - 30, "an ordinary line")])

    changes = read("Cloud Audit Logs", ON_RUN, logging.url)
    assert [(change.what, change.related) for change in changes] == [
        ("Services.UpdateService on services/checkout", True),
        ("firewalls.patch on firewalls/db", False),
    ]
    assert "tuesday-lemon" not in changes[0].model_dump_json()


def test_the_audit_log_is_read_past_an_empty_page_and_under_the_projects_quota(logging):
    logging.opens_empty, turns = True, []
    audit(logging, ONSET - 60, "SetIamPolicy", "projects/my-project")
    changes = read("Cloud Audit Logs", ON_RUN, logging.url, lambda name, *_: turns.append(name) or 0)
    assert len(changes) == 1
    assert turns == ["Cloud Logging in my-project"] * 2


def test_a_spent_quota_is_not_waited_for(logging):
    with pytest.raises(SourceThrottled, match="quota"):
        read("Cloud Audit Logs", ON_RUN, logging.url, lambda *_: 45)
    assert logging.calls == []


def test_the_audit_log_names_the_missing_permission(logging):
    logging.fail("denied")
    with pytest.raises(SourceDenied, match=r"logging\.logEntries\.list"):
        read("Cloud Audit Logs", ON_RUN, logging.url)


def test_one_reading_of_an_account_says_which_service_each_change_is_to(trail):
    for ago, resource in enumerate(["orders", "orders-db", "cart"]):
        trail.add(ONSET - ago, "ecs:UpdateService", resources=[resource])
    services = [
        TrackedService(name, [LogRef("cloudwatch", f"/ecs/{name}")]) for name in ("orders", "orders-db")
    ]

    (feed,) = change_feeds(services, FeedContext(environment(), None, no_waiting))

    assert [change.service for change in feed.between(WINDOW)] == ["orders", "orders-db", ""]


def test_logs_in_one_place_share_a_feed():
    refs = [
        ON_AWS,
        LogRef("cloudwatch", "arn:aws:logs:eu-west-1:123456789012:log-group:/ecs/cart"),
        LogRef("cloudwatch", "/ecs/cart", "us-east-1"),
        LogRef("gcp", 'resource.labels.service_name="region-unknown"', project="my-project"),
        ON_RUN,
        LogRef("file", "/var/log/checkout.log"),
    ]
    services = [TrackedService("checkout", refs), TrackedService("cart", refs[1:])]
    names = [feed.name for feed in change_feeds(services, FeedContext(environment(), None))]
    assert names == ["CloudTrail", "CloudTrail", "Cloud Run revisions", "Cloud Audit Logs"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("function:Checkout", "/aws/lambda/checkout", True),
        ("task-definition/checkout-api:7", "checkout", True),
        ("services/checkout", ON_RUN.target, True),
        ("/gemma-sre/prod", "/gemma-sre/prod", True),
        ("arn:aws:lambda:us-east-1:1:function:cart", "/aws/lambda/checkout", False),
        ("locations/us-east4/services/cart", ON_RUN.target, False),
        ("precheckout", "checkout", False),
        ("anything", "", False),
    ],
)
def test_only_a_services_own_name_ties_a_change_to_it(text, name, expected):
    assert mentions(text, [name]) is expected
