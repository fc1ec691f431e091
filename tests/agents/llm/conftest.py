from tests.infra.model.conftest import model, vllm  # noqa: F401 - fixtures
