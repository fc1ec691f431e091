"""From timings to figures, verdicts and charts."""

import csv
import io

import pytest
from PIL import Image

from agents.benchmarks.comparison import last_like, regressions
from agents.benchmarks.files import as_csv
from agents.benchmarks.quiz import QUESTIONS
from agents.benchmarks.results import Sweep
from agents.benchmarks.statistics import summarise
from agents.benchmarks.verdict import recommend
from infra.charts.png import draw
from infra.chat.text import TextRenderer
from infra.load.base import LoadResult, RequestTiming
from jobs.benchmark.command import BenchmarkArgs
from jobs.benchmark.views.charts import overlay_chart, run_chart
from jobs.benchmark.views.report import report_card
from tests.support.runs import cell, run_of


def summary(samples, errors=None, busy=0.1, lag=0.001, slo=None, hourly_usd=None):
    sweep = Sweep(concurrency=[2], input_tokens=[100], output_tokens=11, slo=slo or {})
    return summarise((100, 2), sweep, LoadResult(samples, errors or {}, None, 4.0, busy, lag), hourly_usd)


def sample(first, last=None):
    return RequestTiming(first, last or first + 1, gaps=[0.2] * 5, output_tokens=11, input_tokens=100)


def test_figures_follow_the_definitions_of_vllm_bench_serve():
    found = summary([sample(0.1, 1.1), sample(0.3, 2.3)], {"http_500": 1})
    assert (found.completed, found.failed, found.num_prompts) == (2, 1, 3)
    assert (found.median_ttft_ms, found.p99_ttft_ms, found.std_ttft_ms) == (200, 298, 100)
    assert (found.median_tpot_ms, found.median_itl_ms, found.median_e2el_ms) == (150, 200, 1700)
    assert (found.output_throughput, found.request_throughput) == (5.5, 0.5)
    assert found.total_token_throughput == 55.5


def test_goodput_counts_requests_that_meet_every_bound_and_a_failure_meets_none():
    samples = [sample(0.1, 1.1), sample(0.3, 1.3), sample(0.1, 3.1)]
    found = summary(samples, {"timeout": 1}, slo="ttft:200, tpot=0.15s")
    assert (found.request_goodput, found.slo_attainment) == (0.25, 0.25)


def test_a_million_tokens_cost_the_hours_that_they_take():
    reply = RequestTiming(0.1, 4, gaps=[], output_tokens=4 * 1486, input_tokens=100)
    assert summary([reply], hourly_usd=0.8048).usd_per_million_output_tokens == pytest.approx(
        0.150, abs=0.001
    )


@pytest.mark.parametrize(("count", "too_few"), [(19, ["p95", "p99"]), (20, ["p99"]), (100, [])])
def test_a_sample_too_small_for_a_percentile_is_marked(count, too_few):
    assert summary([sample(0.1)] * count).too_few_for == too_few


@pytest.mark.parametrize(
    ("strain", "bound"),
    [({}, False), ({"busy": 0.95}, True), ({"lag": 0.05}, True), ({"errors": {"client": 1}}, True)],
)
def test_a_strained_client_is_named_as_the_bottleneck(strain, bound):
    found = summary([sample(0.2)], **strain)
    text = "\n".join(TextRenderer(colour=False).parts(report_card(run_of(found), None, wide=False)))
    assert found.client_bound == bound == ("client was the bottleneck" in text)


def test_the_knee_is_the_lowest_concurrency_with_nearly_the_best_throughput():
    found = recommend(run_of(cell(64, 420), cell(1, 50), cell(16, 400), cell(4, 180)))
    assert (found.knee.cell.max_concurrency, found.knee.reached) == (16, True)
    assert found.triages_per_minute == pytest.approx(400 / 300 * 60)


def test_throughput_that_still_climbs_has_no_knee_yet():
    assert not recommend(run_of(cell(1, 50), cell(4, 180))).knee.reached


def test_a_cell_with_failures_is_never_advised():
    found = recommend(run_of(cell(1, 50), cell(4, 180), cell(16, 400, failed=30)))
    assert (found.advised.max_concurrency, found.knee.reached) == (4, True)


def test_an_slo_lowers_the_advice_below_the_knee():
    cells = [
        cell(streams, speed, slo_attainment=met, request_goodput=met * speed / 300)
        for streams, speed, met in ((1, 50, 1), (4, 180, 1), (16, 400, 0.6))
    ]
    found = recommend(run_of(*cells, slo="ttft:900"))
    assert (found.knee.cell.max_concurrency, found.advised.max_concurrency, found.meets_slo) == (16, 4, True)


def test_triages_scale_reading_and_writing_apart():
    # 0.5 s to read 1,400 tokens and 2 s to write 100, so a triage takes 1 s and 6 s.
    found = recommend(run_of(cell(1, 40, size=1400, output=100)))
    assert (found.triages_per_minute, found.rough) == (pytest.approx(60 / 7), False)


def test_a_run_that_wrote_one_token_gives_no_rate_of_triages():
    one_token = cell(1, 40, output=1).model_copy(update={"median_tpot_ms": None})
    assert recommend(run_of(one_token)).triages_per_minute is None


def test_a_regression_is_judged_against_the_last_run_like_it():
    new = run_of(cell(1, 48, median_ttft_ms=540), cell(4, 120, median_tpot_ms=30), at=9)
    like = run_of(cell(1, 50), cell(4, 180), at=2, server={"image": "older"})
    unlike = [
        run_of(cell(4, 900), at=8, name="backup"),
        run_of(cell(4, 900), at=7, server={"hardware": "g6e.xlarge"}),
        run_of(cell(4, 900), at=6, shared_prefix=True),
        run_of(cell(8, 900), at=5),
    ]
    assert last_like(new, [new, *unlike, like, run_of(cell(4, 1), at=1)]) is like
    found = [(each.max_concurrency, each.figure) for each in regressions(like, new)]
    assert found == [(4, "output_throughput"), (4, "median_tpot_ms")]


def test_a_slow_client_is_not_a_regression():
    assert not regressions(run_of(cell(4, 180)), run_of(cell(4, 90, client_bound=True)))


def test_a_servers_words_stay_text_in_a_spreadsheet():
    run = run_of(cell(1, 50, first_error='@SUM(A1),"x"\nmore'), server={"model": "=cmd|' /C calc'!A0"})
    (row,) = csv.DictReader(io.StringIO(as_csv(run).decode()))
    assert (row["model"][:2], row["first_error"]) == ("'=", '\'@SUM(A1),"x"\nmore')


@pytest.mark.parametrize(
    ("reply", "right"),
    [("443", True), ("Port **443**.", True), ("8443", False), ("443.5", False), ("", False)],
)
def test_an_answer_must_stand_alone(reply, right):
    (question,) = (each for each in QUESTIONS if each.answer == "443")
    assert question.is_answered_by(reply) == right


def test_the_default_sweep_takes_about_two_minutes_on_an_l4():
    """E4B decodes 26 tokens/s there, and its QAT build 61. The prefill rate is assumed."""
    args = BenchmarkArgs()
    sweep = Sweep(concurrency=args.concurrency, input_tokens=[512, 4096], output_tokens=args.output_tokens)

    def seconds(decode, prefill=6000):
        each = (sweep.requests_for(*key) * (key[0] / prefill + 128 / decode / key[1]) for key in sweep.keys)
        return sum(each)

    assert 75 < seconds(61) < 120 < seconds(26) < 150


@pytest.mark.parametrize(
    "run",
    [
        run_of(cell(1, 0.4, median_ttft_ms=0, median_tpot_ms=None), server={"model": "長い\n" * 200}),
        run_of(*(cell(2**n, 9.0**n, size, median_ttft_ms=4**n) for size in range(8, 18) for n in range(12))),
    ],
)
def test_any_run_draws_as_an_upright_chart(run):
    for chart in (run_chart(run), overlay_chart(run, run_of(cell(3, 100)))):
        image = Image.open(io.BytesIO(draw(chart)))
        assert (image.format, image.width) == ("PNG", 1080)
        assert image.height > 1080
        assert (0, 0x72, 0xB2) in {colour for _, colour in image.getcolors(2**20)}
