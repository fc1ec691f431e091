from datetime import UTC, datetime, timedelta

from infra.changes.base import Change
from infra.core.evidence import Coverage, Evidence, Finding

AT = datetime(2026, 12, 1, 13, 47, 6, tzinfo=UTC)
ALERT = "checkout: p99 latency 30 s and 5xx above 10%"


def evidence_of(*texts, count=1):
    findings = [
        Finding(
            id=f"E{rank}",
            text=text,
            headline=text.splitlines()[0],
            count=1 if rank == 1 else count,
            first_seen=AT,
            why="new, 3 s before the errors began" if rank == 1 else "new, and part of the flood",
        )
        for rank, text in enumerate(texts, 1)
    ]
    return Evidence(
        state="failing", findings=findings, coverage=Coverage(lines=9000, complete=True), onset=AT
    )


DEPLOY = Change(
    id="C1",
    at=AT - timedelta(minutes=3),
    who="alice",
    what="image set to checkout:v77",
    source="ECS",
    related=True,
)
POOL = evidence_of(
    "2026-12-01T13:47:06Z INFO revision 42 started with DB_POOL_SIZE=2 (was 50)",
    "2026-12-01T13:47:09Z ERROR Timeout acquiring connection from pool after 30000ms",
    "2026-12-01T13:47:09Z POST /pay 503",
    "2026-12-01T13:48:00Z Container OOMKilled at 2048 MiB",
    count=4312,
)
HUGE = evidence_of(
    *(
        "\n".join([f"Fault{name} in worker", *(f"  at frame{n}(0x{n * 7919:012d})" for n in range(85))])
        for name in ("Alpha", "Beta", "Gamma", "Delta", "Omega")
    )
)
