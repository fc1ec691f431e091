"""Which alert a post is about: its name, its service, and the key that its repeats share."""

import hashlib
import re
from urllib.parse import unquote_plus

from handlers.alerts.post import ParsedMessage, cells
from handlers.alerts.states import (
    ACKNOWLEDGED,
    FAILURE_VERBS,
    FIRING,
    GROUPED,
    KINDS,
    RECOVERY_VERBS,
    RESOLVED,
)
from infra.core.alert import Grouping

MAX_NAME_CHARS = 150

_NAME_LABELS = (
    *("aws_alarm", "alertname", "alert_name", "alert_rule", "rule_name", "policy_name", "monitor_name"),
    *("check_name", "condition_name", "problem_name", "trigger_name", "search_name"),
)
_LOOSE_NAME_LABELS = (
    "title",
    "name",
    "alert",
    "monitor",
    "check",
    "summary",
    "subject",
    "message",
    "description",
)
_SERVICE_LABELS = (
    "exported_service",
    *("service", "service_name", "app", "application", "app_name", "endpoint_name", "function_name"),
    *("kube_service", "kube_deployment", "deployment", "affected_service", "component", "container_name"),
)
_KUBERNETES_LABELS = (
    *("deployment", "statefulset", "daemonset", "workload", "cronjob", "horizontalpodautoscaler"),
    *("exported_pod", "pod", "container", "job_name"),
)
WORKLOAD_LABELS = _SERVICE_LABELS + _KUBERNETES_LABELS
# Prometheus labels a series with the service that it scraped, which for these is not what it measures.
_EXPORTER = re.compile(r"kube-state-metrics|kubelet|cadvisor|pushgateway|blackbox|\w[-_]exporter\b")
_POD_SUFFIX = re.compile(r"(?:-[b-df-hj-np-tv-z2-9]{6,10}|-\d{8,})?-[b-df-hj-np-tv-z2-9]{5}$|-\d+$")
_HEARTBEAT = re.compile(r"(?i)watchdog|heartbeat|dead ?man.?s ?s(?:witch|nitch)|always ?firing|infoinhibitor")
_LOCATION_LABELS = (
    ("env", "environment"),
    ("cluster", "cluster_name"),
    ("region",),
    ("gcp_project",),
)
_RESOURCE_LABELS = (
    "host",
    "hostname",
    "entity",
    "impacted_entities",
    "resource",
    "affected_resource",
    "project",
)

_STATE = rf"(?:{FIRING}|{RESOLVED}|{ACKNOWLEDGED}|alert|new|created|started|p[1-5]|sev ?\d)"
_MARK = rf"(?:(?:{KINDS}) (?:#?[\w-]*\d[\w-]* )?(?:is |was |has been )?)?{_STATE}(?: (?:{_STATE}|{KINDS}))?"
_PREFIX = re.compile(
    rf"(?i)^(?:\s*(?:\[\W*{_MARK}(?::\s?\d+)?(?:, {_STATE}:\d+)?\]|(?:(?:{KINDS}) )?(?:#|INC-)\d+:?"
    rf"|{_MARK}(?: (?:in|after) \d[\w ]{{0,20}}| by [\w .@-]{{1,30}})?(?:\s*[:!|]|\s[-–—]|\.?$)|[-–—:|]))+\s*"
)
_SUFFIX = re.compile(rf"(?i)(?:\s*[:\[(|]|\s[-–—])\s*{_STATE}[\])]?$| on \w+:\S+$")
_VERB = re.compile(rf"(?i)\b(?:{FAILURE_VERBS}|{RECOVERY_VERBS})\b|\[ ?{_STATE}\]")
_TARGET = re.compile(r"(?i)\b(?:on|for|in|at) (?:the )?(?!a )(\S+)|^:\s*(\S+)$")
_VARYING = re.compile(
    r"(?i)\?\S+|\b\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?|\b\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
    r"|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b(?=[a-f]*\d)[0-9a-f]{7,}\b"
    r"|(?<=\w)-(?=[a-z]*\d)[a-z0-9]{8,10}-[a-z0-9]{5}\b|\bv\d+(?:\.\d+)+"
    r"|(?<![\w.-])(?<!shard )(?<!node )(?<!gpu )\d+(?:[.,]\d+)?(?:st|nd|rd|th)?(?!\.\d|-|\d"
    r"|xx)(?: ?(?:[kmgt]i?b|ms|[smhdkx]|(?:sec|second|min|minute|hour|day|time)s?)\b)?"
)
_FILLER = re.compile(
    rf"{_STATE}|(?:{KINDS})s?|a|an|the|is|are|was|has|have|been|now|still|again|back|to|on|in|for"
    r"|of|at|by|after|went|came|online|offline|passing|returned|no|longer|this|view|details|priority"
    r"|automatically|notification"
)
_GENERIC = {"job", "task", "cron", "test", "build", "deploy", "deployment", "workflow", "service", "health"}
_DETAIL = re.compile(r"\. (?=[A-Z])| - (?i:reason|cause):")
_NAME_LIKE = re.compile(r"(?<!\S)[a-z][a-z0-9]+(?:-[a-z0-9]+)+\b")
_ADDRESS = re.compile(r"\S+:\d+\b|\b\d+(?:\.\d+){3}\b")
_AWS_REGION = r"[a-z]{2}(?:-gov)?-[a-z]+-\d"


def labels_of(post: ParsedMessage) -> dict[str, str]:
    return post.labels | _cloudwatch(post) | _cloud_monitoring(post) | _sentry(post)


def service_of(labels: dict[str, str]) -> str | None:
    found = _any(labels, _SERVICE_LABELS)
    if not found or _EXPORTER.search(found):
        found = _workload(labels) or found
    return re.split(r"[,;(]| \w+[=:]", found)[0].strip(" \"'") or None


def query_of(post: ParsedMessage) -> str:
    """From Prometheus's generator link. The link's host is not kept: anyone could have written it."""
    found = re.search(r"[?&;]g0\.expr=([^&#\s\\]{1,6000})", post.links)
    return unquote_plus(found[1]) if found else ""


def is_heartbeat(name: str, labels: dict[str, str]) -> bool:
    """It fires by design, to show that alerts get through."""
    return bool(_HEARTBEAT.fullmatch(name)) or labels.get("severity", "").lower() == "none"


def grouping_of(post: ParsedMessage, labels: dict[str, str]) -> Grouping | None:
    title = next(filter(GROUPED.match, post.headings[:3]), None)
    if title is None:
        return None
    grouped_by, _, shared = _PREFIX.sub("", title).partition("(")
    receiver = re.search(r"[?&]receiver=([^&\s]+)", post.links)
    told_apart_by = [_any(labels, names) for names in (*_LOCATION_LABELS, ("namespace",), ("alertname",))]
    firing = re.match(r"(?i)\[firing:\s?(\d{1,6})", title)
    return Grouping(
        key=_digest([*sorted(_words(grouped_by)), receiver[1] if receiver else ""]),
        labels=sorted(_words(" ".join([_ADDRESS.sub("", shared), *told_apart_by]))),
        firing=int(firing[1]) if firing else 0,
    )


def name_of(post: ParsedMessage, labels: dict[str, str]) -> str:
    name = _any(labels, _NAME_LABELS) or _heading(post) or _any(labels, _LOOSE_NAME_LABELS)
    if is_grouped(post) and "alertname" not in labels:
        # Alertmanager follows the name with the values of labels, and leaves out their names.
        name = re.sub(r" \([^()]*\)$", "", name)
        name = found[0] if (found := re.match(r"[A-Z]\w*[a-z][A-Z]\w*(?= )", name)) else name
    return name if len(name) <= MAX_NAME_CHARS else name[: MAX_NAME_CHARS - 1] + "…"


def key_of(post: ParsedMessage, labels: dict[str, str]) -> str:
    if "aws_alarm" in labels:
        identity = [labels["aws_alarm"], labels.get("aws_region", "")]
    else:
        identity = [*sorted(_subject(post, labels)), service_of(labels) or "", labels.get("sentry_issue", "")]
        identity += [_any(labels, names) for names in _LOCATION_LABELS]
        identity += [] if is_grouped(post) else [_any(labels, _RESOURCE_LABELS)]
        if _EXPORTER.search(_any(labels, _SERVICE_LABELS)):
            identity += [labels.get("namespace", ""), "" if _workload(labels) else labels.get("instance", "")]
    return _digest(identity)


def _digest(identity: list[str]) -> str:
    return hashlib.sha256(ascii(identity).lower().encode()).hexdigest()[:16]


def _workload(labels: dict[str, str]) -> str:
    for name in _KUBERNETES_LABELS:
        if name in labels and not _EXPORTER.search(labels[name]):
            return _POD_SUFFIX.sub("", labels[name]) if name.endswith(("pod", "job_name")) else labels[name]
    return ""


def _subject(post: ParsedMessage, labels: dict[str, str]) -> set[str]:
    named, heading = _any(labels, _NAME_LABELS), _heading(post, whole=True)
    if is_grouped(post) and service_of(labels):
        return _words(named or heading.partition("(")[0])
    if is_grouped(post):
        # An instance is named only while it is the group's one alert.
        return _words(f"{named} {_ADDRESS.sub('', heading)}")
    if named or not heading:
        return _words(named or _any(labels, _LOOSE_NAME_LABELS) or post.text[:200])
    return _words(heading) if any(heading in title for title in post.titles) else _subject_words(heading)


def _subject_words(heading: str) -> set[str]:
    """What follows a sentence's verb is detail that the resolve does not repeat, except for names."""
    sentence = _DETAIL.split(heading)[0]
    verb = _VERB.search(sentence)
    if verb and (subject := _words(sentence[: verb.start()])) - _GENERIC:
        rest = sentence[verb.end() :]
        targets = _TARGET.findall(rest if rest.count(" ") < 2 else re.split(r"[:.,;(] ?(?!\d)| - ", rest)[0])
        return subject | _words(" ".join([*map("".join, targets), *_NAME_LIKE.findall(rest)]))
    return _words(sentence) or _words(heading)


def _heading(post: ParsedMessage, whole: bool = False) -> str:
    """The first heading that says more than "New alert", "Task failed" or the sender's name."""
    stripped = [_PREFIX.sub("", head) for head in post.headings]
    specific = (each for each in stripped if _words(each) - _GENERIC - _words(post.sender))
    heading = next(specific, None) or next(filter(_words, stripped), "")
    return heading if whole else _SUFFIX.sub("", heading).strip(' ":')


def _words(text: str) -> set[str]:
    """Those that stay the same while values, counts, times and the state change."""
    words = re.findall(r"\w+(?:[./-]\w+)*", _VARYING.sub(" ", text).lower())
    return {word for word in words if not _FILLER.fullmatch(word)}


def is_grouped(post: ParsedMessage) -> bool:
    return any(map(GROUPED.match, post.headings[:3]))


def _any(labels: dict[str, str], names: tuple[str, ...]) -> str:
    return next((labels[name] for name in names if name in labels), "")


def _cloudwatch(post: ParsedMessage) -> dict[str, str]:
    heading = post.headings[0] if post.headings else ""
    alarm = post.labels.get("alarm_name")
    if heading.startswith("CloudWatch Alarm |"):
        alarm = cells(heading)[1] if len(cells(heading)) > 1 else None
    elif found := re.match(
        r'(?:ALARM|OK|INSUFFICIENT_DATA): "(.+)" in ', heading
    ):  # the subject that SNS gives
        alarm = found[1]
    if not alarm:
        return {}
    region = re.search(rf"(?:cloudwatch:|region\W+|\| )({_AWS_REGION})\b", f"{post.text} {post.links}", re.I)
    return {"aws_alarm": alarm} | ({"aws_region": region[1]} if region else {})


def _cloud_monitoring(post: ParsedMessage) -> dict[str, str]:
    linked = re.search(r"/monitoring/alerting/\S*?[?&;]project=([a-z][a-z0-9-]{4,29})", post.links)
    project = _any(post.labels, ("project_id", "scoping_project_id")) or (linked and linked[1])
    return {"gcp_project": project} if project else {}


def _sentry(post: ParsedMessage) -> dict[str, str]:
    """Its titles are only the type of an exception, and its projects are services."""
    issue = re.search(r"sentry\S{0,200}/issues/(\d+)", post.links)
    if not issue:
        return {}
    project = {"service": post.labels["project"]} if "project" in post.labels else {}
    return {"sentry_issue": issue[1]} | ({} if "service" in post.labels else project)
