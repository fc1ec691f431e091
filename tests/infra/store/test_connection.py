"""Redis as hosts offer it: with a private certificate, or as a cluster. Each is a real server."""

import datetime
import json

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bot.processes.connections import redis_for
from bot.wiring import redis_url
from infra.core.errors import ConfigError, Interrupted
from infra.settings.loader import load_settings
from infra.store.redis_store import RedisStore, connect, redis_errors
from tests.support.bot import shell
from tests.support.processes import RedisServer, free_port


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """Its certificate is self-signed, and names localhost but not 127.0.0.1."""
    folder, key = tmp_path_factory.mktemp("tls"), ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=private"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    options = "--port 0 --tls-port {port} --tls-cert-file ca.pem --tls-key-file key.pem --tls-auth-clients no"
    with RedisServer(folder, *options.split()) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = ("--cluster-enabled", "yes", "--cluster-port", free_port())
    with RedisServer(tmp_path_factory.mktemp("cluster"), *options) as server, connect(server.url) as redis:
        redis.execute_command("CLUSTER", "ADDSLOTS", *range(16_384))
        yield server


@pytest.fixture
def settings_for(monkeypatch):
    def load(url, options=""):
        monkeypatch.setenv("REDIS_URL", url)
        monkeypatch.setenv("REDIS_TLS_OPTIONS", options)
        return load_settings(None)

    return load


@pytest.mark.parametrize(
    ("address", "options"),
    [
        ("localhost:{port}", "ssl_ca_certs={ca}"),
        ("localhost:{port}/0?ssl_ca_certs={ca}", ""),
        ("127.0.0.1:{port}/0?ssl_ca_certs={ca}", "ssl_check_hostname=false"),
        ("127.0.0.1:{port}", "ssl_cert_reqs=none"),
    ],
)
def test_a_private_certificate_works_with_the_options_that_are_advised(
    private, settings_for, address, options
):
    given = {"port": private.port, "ca": private.folder / "ca.pem"}
    settings = settings_for(f"rediss://{address}".format(**given), options.format(**given))

    with redis_for(settings) as connected:
        assert RedisStore(connect(redis_url(connected.settings))).rate_limit("calls", 100, 1) == 0


@pytest.mark.parametrize(
    ("host", "options", "advice"),
    [
        ("localhost", "", "ssl_ca_certs=.*ssl_cert_reqs=none"),
        ("127.0.0.1", "ssl_ca_certs={ca}", "ssl_check_hostname=false"),
        ("localhost", "ssl_ca_certs=missing.pem", "missing.pem, cannot be read"),
        ("localhost", "ssl_cert_reqs=false", "options is wrong"),
        ("localhost", "verify=false", "options is wrong"),
    ],
)
def test_a_certificate_that_is_not_trusted_stops_the_start(private, settings_for, host, options, advice):
    settings = settings_for(f"rediss://{host}:{private.port}", options.format(ca=private.folder / "ca.pem"))

    with pytest.raises(ConfigError, match=advice), redis_for(settings):
        pass


@pytest.mark.parametrize("database", [0, 1])
def test_a_cluster_stops_the_start(cluster, settings_for, database):
    settings = settings_for(f"redis://127.0.0.1:{cluster.port}/{database}")

    with pytest.raises(ConfigError, match="cluster mode disabled"), redis_for(settings):
        pass


def test_a_command_that_meets_a_cluster_says_so(cluster):
    with pytest.raises(Interrupted, match="Redis Cluster"), redis_errors():
        connect(cluster.url).mget("one", "another")


def test_doctor_fails_a_cluster(cluster):
    checks = json.loads(shell("doctor", "--json", env={"REDIS_URL": cluster.url}).stdout)["checks"]

    (redis,) = (each for each in checks if each["name"] == "Redis")
    assert (redis["status"], "Redis Cluster" in redis["detail"]) == ("failed", True)
