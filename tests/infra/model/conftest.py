import pytest

from infra.model.base import Endpoint
from infra.model.client import ServedModel
from tests.standins.vllm import Vllm


@pytest.fixture
def vllm():
    with Vllm() as server:
        yield server


@pytest.fixture
def model(vllm):
    return ServedModel(Endpoint(vllm.url), 60)
