import pytest

from agents.parsing.durations import durations
from agents.parsing.fields import fields_of
from agents.parsing.patterns import pattern_of
from agents.parsing.severity import Severity, http_status, severity_of
from infra.logsources.documents import event_of, flattened

TRACE = "java.net.ConnectException: refused\n\tat shop.Pay.charge(Pay.java:31)"
SHAPES = {
    "ecs": {
        "message": "charge ended",
        "log": {"level": "error", "offset": 912, "file": {"path": "/var/log/a.log"}},
        "error": {"stack_trace": TRACE},
        "http.response.status_code": 502,
        "event": {"duration": 1_250_000_000, "dataset": "shop", "original": "raw"},
        "labels": {"tenant": "acme"},
        "kubernetes": {"pod": {"name": "pay-1"}, "namespace": "shop"},
        "host": {"name": "node-7"},
        "agent": {"type": "filebeat"},
        "ecs": {"version": "8.11"},
    },
    "fluent-bit": {
        "log": '{"level":"error","msg":"charge ended","status":502,"took":"1.25s","tenant":"acme"}\n',
        "log_processed": {"level": "error", "msg": "charge ended", "status": 502, "tenant": "acme"},
        "stack": TRACE,
        "stream": "stderr",
        "_p": "F",
        "kubernetes": {"pod_name": "pay-1", "namespace_name": "shop", "docker_id": "f00"},
    },
    "logstash": {
        "@version": "1",
        "message": "charge ended",
        "level": "ERROR",
        "level_value": 40000,
        "stack_trace": TRACE,
        "response": "502",
        "duration_ms": 1250,
        "tenant": "acme",
        "hostname": "pay-1",
        "tags": ["beats_input_codec_plain_applied"],
    },
    "opentelemetry": {
        "body": {"text": "charge ended"},
        "severity_text": "ERROR",
        "severity_number": 17,
        "attributes": {
            "exception.stacktrace": TRACE,
            "http.response.status_code": 502,
            "duration_ms": 1250,
            "tenant": "acme",
        },
        "resource": {"attributes": {"k8s.pod.name": "pay-1", "telemetry.sdk.name": "opentelemetry"}},
        "scope": {"name": "shop"},
    },
    "data-prepper": {
        "body": "charge ended",
        "severityText": "ERROR",
        "log.attributes.exception@stacktrace": TRACE,
        "log.attributes.http@status_code": 502,
        "log.attributes.duration_ms": 1250,
        "log.attributes.tenant": "acme",
        "resource.attributes.k8s@pod@name": "pay-1",
        "droppedAttributesCount": 0,
    },
}


def text_of(**document):
    return event_of(0, flattened(document)).text


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_keeps_what_a_triage_needs_and_nothing_of_the_shippers(shape):
    event = event_of(1.5, flattened(SHAPES[shape]))
    line, _, trace = event.text.partition("\n")
    fields = {name.rpartition(".")[2]: value for name, value in fields_of(line).items()}
    assert (trace, event.stream, fields["tenant"]) == (TRACE, "pay-1", "acme")
    assert (fields["level"].lower(), http_status(line), durations(line)[0].seconds) == ("error", 502, 1.25)
    assert "charge ended" in line
    assert len(fields.keys() - {"msg"}) == 4


def test_a_line_that_was_only_shipped_is_as_it_was_written():
    line = "2026-12-01 13:00:00 ERROR pool is empty"
    assert text_of(log=f"{line}\n", level="error", stream="stderr", kubernetes={"host": "a"}) == line


@pytest.mark.parametrize("line", ["Traceback (most recent call last):", '  File "a.py"', "main.run(0xc0)"])
def test_the_lines_of_a_traceback_get_no_fields(line):
    assert text_of(message=line, env="prod") == line


def test_who_asked_does_not_split_a_pattern_but_what_happened_does():
    ann, bob, failed = (
        pattern_of(text_of(message="charge ended", user=user, outcome=outcome))
        for user, outcome in [("ann", "paid"), ("bob", "paid"), ("bob", "declined")]
    )
    assert ann == bob != failed


def test_a_routine_level_counts_against_an_alarming_word():
    assert severity_of(text_of(message="sent the error report", level="info")) < Severity.ERROR


def test_a_document_with_no_message_is_its_fields():
    assert text_of(status=503, path="/a b", ok=False) == 'ok=false path="/a b" status=503'
