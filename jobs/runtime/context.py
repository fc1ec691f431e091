"""All that a job may touch, and the request that it is serving. `bot.wiring` supplies the adapters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from pydantic import SecretStr

from infra.capacity.base import PriceList, Quotas, Secrets, WeightStore
from infra.changes.base import ChangeFeed
from infra.charts.base import Chart
from infra.chat.base import Chat
from infra.core.alert import Alert
from infra.core.card import Card
from infra.core.errors import Refused
from infra.core.request import SYSTEM, Place, Request
from infra.load.base import LoadGenerator
from infra.logsources.base import LogRef, LogSource, StreamedLog
from infra.model.base import Endpoint, Model
from infra.platforms.base import Platform
from infra.settings.base import Settings
from infra.store.base import Meter, Queue, Store
from jobs.runtime.command import Args, Command


class Services(ABC):
    def __init__(self, settings: Settings, commands: Mapping[str, Command], request: Request) -> None:
        self.settings = settings
        self.commands = commands
        self.request = request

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
    def change_feeds(self, refs: Sequence[LogRef]) -> list[ChangeFeed]: ...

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
    def draw(self, chart: Chart) -> bytes:
        """As a PNG."""

    def progress(self, share: float, doing: str) -> None:  # noqa: B027
        """Tell the person at the shell, if there is one, how far a long command has come."""

    def confirm(self, question: str) -> bool | None:
        """A yes or a no from the person at the shell; None if there is nobody to ask."""
        return None

    def ask_secret(self, purpose: str) -> SecretStr | None:
        """From the person, privately. None if a form was opened, whose submission runs the command again."""
        raise Refused("A chat is no place for a secret.", "Run `/gemma token`, or `gemma-sre token`.")

    @property
    def chat(self) -> Chat:
        return self.chat_at(self.request.place)

    @property
    def in_place(self) -> bool:
        """Whether the caller is waiting for the whole answer, with no worker to hand anything on to."""
        return self.request.actor.via in ("shell", "mcp")

    def show(self, card: Card, key: str | None = None, place: Place | None = None) -> Place:
        """Post or edit a message: by default, this request's own reply. Returns its thread."""
        place = place or self.request.place
        return self.chat_at(place).show(place, key or self.request.id, card)

    def alert_channel(self) -> Place:
        """Where the bot speaks unasked. Raises Refused if there is no such channel."""
        if not (names := self.settings.slack.alert_channels):
            raise Refused("There is no alert channel.", "Set alert_channels under [slack] in gemma-sre.toml.")
        return Place(channel=self.chat_at(Place(channel=names[0])).channel_id(names[0]))

    def hand_on(self, command: str, args: Args, place: Place | None = None, key: str | None = None) -> None:
        """Queue a further stage for the workers that it belongs to: once for this request, or for `key`."""
        row = self.commands[command]
        request = Request(
            id=f"{key or self.request.id}-{command}",
            actor=SYSTEM,
            place=place or self.request.place,
            command=command,
            args=args.model_dump(mode="json"),
        )
        self.queue.put(request, row.queue, row.timeout)
