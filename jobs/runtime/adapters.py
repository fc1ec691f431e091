"""The outside world, as jobs see it. `bot.wiring` makes each adapter when it is first asked for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from infra.capacity.base import PriceList, Quotas, Secrets, WeightStore
from infra.changes.base import ChangeFeed
from infra.charts.base import Chart, TimeChart
from infra.chat.base import Chat
from infra.core.alert import Alert
from infra.core.request import Place
from infra.load.base import LoadGenerator
from infra.logsources.base import LogRef, LogSource, StreamedLog
from infra.metrics.base import MetricRef, MetricSource
from infra.model.base import Endpoint, Model
from infra.platforms.base import Platform
from infra.store.base import Meter, Queue, Store


class Adapters(ABC):
    @property
    @abstractmethod
    def store(self) -> Store: ...

    @property
    @abstractmethod
    def queue(self) -> Queue: ...

    @property
    @abstractmethod
    def meter(self) -> Meter: ...

    @abstractmethod
    def chat_at(self, place: Place) -> Chat: ...

    @abstractmethod
    def log(self, ref: LogRef) -> LogSource: ...

    @abstractmethod
    def pasted_log(self, name: str, content: bytes) -> StreamedLog: ...

    @abstractmethod
    def discover_logs(self, alert: Alert) -> list[LogRef]:
        """Those that the alert's own cloud says it is about, within the allow-list."""

    @abstractmethod
    def change_feeds(self, logs: Mapping[str, Sequence[LogRef]]) -> list[ChangeFeed]:
        """The records of change of these services, each given with its logs."""

    @abstractmethod
    def metric(self, ref: MetricRef) -> MetricSource: ...

    @abstractmethod
    def platform(self, name: str) -> Platform: ...

    @abstractmethod
    def model(self, endpoint: Endpoint, timeout: float | None = None) -> Model: ...

    @abstractmethod
    def load_generator(self, endpoint: Endpoint, model: str) -> LoadGenerator: ...

    @abstractmethod
    def price_list(self, platform: str) -> PriceList | None: ...

    @abstractmethod
    def secrets(self) -> Secrets: ...

    @abstractmethod
    def quotas(self, platform: str) -> Quotas: ...

    @abstractmethod
    def weights(self) -> WeightStore: ...

    @abstractmethod
    def draw(self, chart: Chart | TimeChart) -> bytes:
        """As a PNG."""
