import httpx
import pytest


@pytest.fixture(scope="session")
def moto_url():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def moto(moto_url, monkeypatch):
    """Plain moto, empty."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    httpx.post(f"{moto_url}/moto-api/reset")
    yield
    httpx.post(f"{moto_url}/moto-api/reset")
