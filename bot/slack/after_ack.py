"""Work that an acknowledgement need not wait for, done in order on one thread."""

import logging
import queue
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class AfterAck:
    """What is waiting here is lost with the process, so give it only work that can be found again."""

    def __init__(self, max_waiting: int = 1000) -> None:
        self._waiting: queue.Queue[Callable[[], None]] = queue.Queue(max_waiting)
        threading.Thread(target=self._work, daemon=True).start()

    def do(self, task: Callable[[], None]) -> None:
        try:
            self._waiting.put_nowait(task)
        except queue.Full:
            task()  # slows the sender down, which keeps memory bounded

    def finish(self, seconds: float) -> None:
        """Wait for what came before, but no longer than `seconds`."""
        reached = threading.Event()
        self.do(reached.set)
        reached.wait(seconds)

    def _work(self) -> None:
        while True:
            task = self._waiting.get()
            try:
                task()
            except Exception:
                log.exception("a message could not be read")
