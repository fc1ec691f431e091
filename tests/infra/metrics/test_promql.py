import pytest

from infra.metrics.promql import check_query, without_threshold

RATIO = 'sum(rate(http_total{code=~"5..",path!="/a>b"}[5m])) / sum(rate(http_total[5m]))'


@pytest.mark.parametrize(
    ("rule", "measured"),
    [
        (f"{RATIO} > 0.05", RATIO),
        (f"({RATIO}) >= bool 5 / 100", RATIO),
        (f"(14.4 * 0.001) < {RATIO}", RATIO),
        (f"({RATIO} > 0.05) and on (job) (sum(rate(http_total[5m])) > 1)", RATIO),
        ("(burn:1h > 14 and burn:5m > 14) or (burn:6h > 6 and burn:30m > 6)", "burn:1h"),
        ("up == 0", "up"),
        ("used_bytes > on (pod) 0.9 * limit_bytes", "used_bytes"),
        ("queue_depth > 10 < 100", "queue_depth"),
        ("count(up == 0) > 2", "count(up == 0)"),
        (
            "(load1 > 8) * on (node) group_left (name) node_info",
            "(load1) * on (node) group_left (name) node_info",
        ),
        ("errors:or:warnings # > 5\n > 3", "errors:or:warnings # > 5"),
        ("(a) / (b)", "(a) / (b)"),
    ],
)
def test_a_rule_loses_its_threshold_and_nothing_else(rule, measured):
    assert without_threshold(rule) == measured


@pytest.mark.parametrize(
    ("query", "cause"),
    [("sum(rate(a[1m])", r"lacks a closing \)"), ("a[1m)", "closes nothing"), ('a{b="c}', "never closed")],
)
def test_unbalanced_brackets_and_quotes_are_named(query, cause):
    with pytest.raises(ValueError, match=cause):
        check_query(query)
