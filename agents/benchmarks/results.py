"""A run and its cells. A cell's keys are those of `vllm bench serve`, wherever that has one."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from infra.core.records import DAY, Record

MAX_CONCURRENCY = 2048
MIN_SAMPLES = {"p95": 20, "p99": 100}  # with fewer samples, that percentile is little more than the maximum
_MIN_REQUESTS = 4
_MAX_TOKENS_FOR_THREE_ROUNDS = 200_000
_FAILING_SHARE = 0.25
_BOUND = re.compile(r"(ttft|tpot|e2el?)[:=<]{1,2}(\d{1,9}(?:\.\d{1,9})?)(ms|s)?")

Amount = Annotated[float, Field(ge=0, lt=1e12)]


def _bounds(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = [_BOUND.fullmatch(part) for part in value.lower().replace(",", " ").split()]
    if not found or not all(found):
        raise ValueError("give bounds in milliseconds for ttft, tpot or e2el, as in ttft:500,tpot:50")
    return {each[1].ljust(4, "l"): float(each[2]) * (1000 if each[3] == "s" else 1) for each in found if each}


Slo = Annotated[
    dict[Literal["ttft", "tpot", "e2el"], Annotated[float, Field(gt=0)]], BeforeValidator(_bounds)
]


class Cell(BaseModel):
    """One input size at one concurrency. A figure is None where nothing measured it."""

    model_config = ConfigDict(defer_build=True)

    input_tokens: int = Field(ge=0)
    max_concurrency: int = Field(ge=1, lt=10**9)
    skipped: str | None = None  # why it was not run
    num_prompts: int = 0
    completed: int = Field(0, ge=0)
    failed: int = Field(0, ge=0)
    errors_by_kind: dict[str, int] = {}
    first_error: str | None = None
    duration: Amount | None = None
    total_input_tokens: int = 0
    total_output_tokens: int = 0
    request_throughput: Amount | None = None
    output_throughput: Amount | None = None
    total_token_throughput: Amount | None = None
    request_goodput: Amount | None = None
    slo_attainment: Amount | None = None
    mean_ttft_ms: Amount | None = None
    median_ttft_ms: Amount | None = None
    std_ttft_ms: Amount | None = None
    p95_ttft_ms: Amount | None = None
    p99_ttft_ms: Amount | None = None
    mean_tpot_ms: Amount | None = None
    median_tpot_ms: Amount | None = None
    std_tpot_ms: Amount | None = None
    p95_tpot_ms: Amount | None = None
    p99_tpot_ms: Amount | None = None
    mean_itl_ms: Amount | None = None
    median_itl_ms: Amount | None = None
    std_itl_ms: Amount | None = None
    p95_itl_ms: Amount | None = None
    p99_itl_ms: Amount | None = None
    mean_e2el_ms: Amount | None = None
    median_e2el_ms: Amount | None = None
    std_e2el_ms: Amount | None = None
    p95_e2el_ms: Amount | None = None
    p99_e2el_ms: Amount | None = None
    usd_per_million_output_tokens: Amount | None = None
    usd_per_million_total_tokens: Amount | None = None
    prefix_cache_hit_rate: Amount | None = None
    too_few_for: list[str] = []
    counts_from_usage: bool = True
    client_cpu: Amount | None = None
    client_lag_ms: Amount | None = None
    client_bound: bool = False

    @property
    def key(self) -> tuple[int, int]:
        return self.input_tokens, self.max_concurrency

    @property
    def failing(self) -> bool:
        return self.failed > _FAILING_SHARE * (self.completed + self.failed)


class Sweep(BaseModel):
    """What was asked for."""

    model_config = ConfigDict(defer_build=True)

    concurrency: list[int]
    input_tokens: list[int]
    output_tokens: int = Field(ge=0)
    requests: int | None = None
    shared_prefix: bool = False
    slo: Slo = {}

    @property
    def keys(self) -> list[tuple[int, int]]:
        return [(size, streams) for size in self.input_tokens for streams in self.concurrency]

    def requests_for(self, size: int, streams: int) -> int:
        if self.requests:
            return max(self.requests, streams)
        rounds = 3 if 3 * streams * (size + self.output_tokens) <= _MAX_TOKENS_FOR_THREE_ROUNDS else 2
        return max(_MIN_REQUESTS, rounds * streams)


class ServerDetails(BaseModel):
    """What was measured, as far as is known."""

    model: str | None = None
    context: int | None = None
    address: str | None = None  # a digest of an external server's URL, to tell two apart
    hardware: str | None = None
    image: str | None = None
    arguments: str | None = None
    hourly_usd: Amount | None = None


RunState = Literal["running", "finished", "cancelled", "out_of_time", "failed"]


class Run(Record):
    model_config = ConfigDict(defer_build=True)

    KIND = "benchmark"
    KEEP_SECONDS = 400 * DAY
    LISTED = 200

    deployment: str
    started_at: float
    state: RunState = "running"
    problem: str | None = None  # why it failed
    seconds: float = 0  # without its pauses
    pauses: int = 0
    sweep: Sweep
    server: ServerDetails = Field(default_factory=ServerDetails)
    results: list[Cell] = []

    @property
    def measured(self) -> list[Cell]:
        return [cell for cell in self.results if cell.completed and cell.output_throughput]

    @property
    def label(self) -> str:
        return self.id if self.id == self.deployment else f"{self.deployment} {self.id}"
