"""A real OpenSearch on loopback, as scripts/install-test-search installs it."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import httpx
import orjson
import pytest

from infra.core.environment import Environment
from infra.logsources.base import LogRef, SourceContext
from infra.logsources.registry import open_log
from tests.standins.wire import Reply, Standin
from tests.support.processes import free_port, wait_for

PREFIX = (Path(__file__).parents[2] / ".tools/search").resolve()
SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: {}
transport.port: {}
cluster.routing.allocation.disk.threshold_enabled: false  # or a fairly full disk makes it read-only
"""
MODULES = {"analysis-common", "lang-painless", "mapper-extras", "transport-netty4"}  # the rest slow its start


def require(program):
    if not (PREFIX / "bin" / program).exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program} is not installed; run scripts/install-test-search")
    return PREFIX / "bin" / program


def log_at(address, region=None, role_arn=None, **variables):
    env = Environment(gemma_sre_home=Path(), **variables)
    return open_log(LogRef(*address.split(":", 1), region, role_arn), SourceContext(env))


def document(at, message, **fields):
    return {"@timestamp": datetime.fromtimestamp(at, UTC), "message": message, **fields}


class Gateway(Standin):
    """In front of a server, to see its requests, and to `alter` its replies as a cluster in trouble would."""

    def __init__(self, upstream):
        super().__init__()
        self._http = httpx.Client(base_url=upstream, timeout=300, trust_env=False)
        self.alter = None

    def answer(self, call):
        headers = {"Content-Type": "application/json"}
        reply = self._http.request(
            call.method, call.path, params=call.query, content=call.body, headers=headers
        )
        altered = self.alter and reply.is_success and call.path.endswith("/_search")
        return Reply(self.alter(reply.json()) if altered else reply.content, reply.status_code)


class OpenSearch:
    def __init__(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, timeout=300, trust_env=False)

    def call(self, method, path, **request):
        reply = self.http.request(method, path, **request)
        assert reply.is_success, reply.text
        return reply.json()

    def is_ready(self):
        try:
            return self.http.get("/_cluster/health?wait_for_status=yellow").is_success
        except httpx.TransportError:
            return False

    def add(self, index, documents, mappings=None, **settings):
        """Makes the index, which maps fields as OpenSearch does by default unless told how."""
        settings |= {"number_of_replicas": 0, "refresh_interval": -1, "translog.durability": "async"}
        self.call("PUT", f"/{index}", json={"settings": settings, "mappings": mappings or {}})
        lines = (b'{"index":{}}\n%s\n' % orjson.dumps(document) for document in documents)
        while batch := b"".join(islice(lines, 10_000)):
            headers = {"Content-Type": "application/x-ndjson"}
            path = f"/{index}/_bulk?filter_path=errors,items.*.error"
            reply = self.call("POST", path, content=batch, headers=headers)
            assert not reply["errors"], reply["items"][0]
        self.call("POST", f"/{index}/_refresh")

    def log(self, target):
        return log_at(f"opensearch:{target}", opensearch_url=self.url)


@contextmanager
def running_opensearch(heap="384m"):
    require("opensearch")
    with tempfile.TemporaryDirectory(prefix="opensearch-") as name:
        folder, port = Path(name), free_port()
        home, java = _unpack(folder)
        (home / "config/opensearch.yml").write_text(SETTINGS.format(port, free_port()))
        variables = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(java),
            "OPENSEARCH_TMPDIR": str(home / "logs"),
            "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap} -XX:TieredStopAtLevel=1",
        }
        with (folder / "output").open("w+") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                home / "bin/opensearch", cwd=home, env=variables, **streams, **_user(home)
            )
            try:
                server = OpenSearch(f"http://127.0.0.1:{port}")
                wait_for(lambda: process.poll() is not None or server.is_ready(), "OpenSearch", 600)
                assert process.poll() is None, (folder / "output").read_text()[-4000:]
                yield server
            finally:
                process.kill()
                process.wait()


def _unpack(folder):
    """A copy, since it writes to its home, and its user may not be able to reach the project's folder."""
    folder.chmod(0o755)
    home, java = folder / "opensearch", folder / "lib/jvm"
    shutil.copytree(
        PREFIX / "libexec/opensearch",
        home,
        ignore=lambda parent, names: set(names) - MODULES if Path(parent).name == "modules" else (),
    )
    (home / "plugins").mkdir(exist_ok=True)
    (home / "logs").mkdir(exist_ok=True)
    if os.geteuid() != 0:
        return home, PREFIX / "lib/jvm"
    unused = shutil.ignore_patterns("jmods", "legal", "man", "demo", "src.zip")
    shutil.copytree(PREFIX / "lib/jvm", java, ignore=unused)
    for library in ("libz.so.1", "libgcc_s.so.1", "libstdc++.so.6"):
        if (PREFIX / "lib" / library).exists():
            shutil.copy(PREFIX / "lib" / library, java.parent)
    return home, java


def _user(home):
    """It refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in home.parent.rglob("*"):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
