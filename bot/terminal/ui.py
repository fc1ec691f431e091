"""How a job talks to the person in the terminal chat."""

from jobs.runtime.ui import Ui


class TerminalUi(Ui):
    threads = False
    _doing = ""

    def _is_time_for_progress(self, doing: str) -> bool:
        """A terminal cannot edit, so each stage is shown once."""
        is_new, self._doing = doing != self._doing, doing
        return is_new
