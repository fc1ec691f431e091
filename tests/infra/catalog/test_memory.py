from statistics import mean

import pytest

from infra.catalog.hardware import L4, L40S, RTX_PRO_6000
from infra.catalog.memory import MEASURED_KV_TOKENS, Load, estimate, fit
from infra.catalog.models import WEIGHTS, model_named

QAT_12B = model_named("gemma-4-12b-qat").weights


def test_the_estimate_is_as_close_to_the_measurements_as_the_docs_say():
    errors = [
        abs(estimate(weights, gpu, Load()).kv_tokens / tokens - 1)
        for (weights, gpu), tokens in MEASURED_KV_TOKENS.items()
        if tokens
    ]

    assert len(errors) == 11
    assert max(errors) < 0.07
    assert mean(errors) == pytest.approx(0.025, abs=0.001)


def test_the_estimate_agrees_with_every_measurement_on_what_fits():
    for (weights, gpu), tokens in MEASURED_KV_TOKENS.items():
        assert estimate(weights, gpu, Load()).fits == bool(tokens), (weights.hub_id, gpu.name)


def test_a_figure_is_called_measured_only_with_the_settings_it_was_measured_with():
    measured = fit(QAT_12B, L4, Load())

    assert (measured.measured, measured.kv_tokens, int(measured.requests)) == (True, 41_651, 5)
    assert not fit(QAT_12B, L4, Load(context=16_384)).measured
    assert not fit(QAT_12B, RTX_PRO_6000, Load()).measured


def test_an_fp8_cache_doubles_the_room():
    plain, halved = (estimate(QAT_12B, L40S, Load(fp8_cache=fp8)).requests for fp8 in (False, True))

    assert halved == pytest.approx(2 * plain, rel=0.001)


def test_several_gpus_share_the_weights():
    weights = model_named("gemma-4-31b").weights

    assert [estimate(weights, L4, Load(gpus=gpus)).fits for gpus in (1, 4)] == [False, True]


@pytest.mark.parametrize("weights", WEIGHTS, ids=lambda weights: weights.hub_id)
def test_the_largest_card_holds_every_size(weights):
    assert fit(weights, RTX_PRO_6000, Load()).fits
