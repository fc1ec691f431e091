"""The console script. It imports little, so that the list of commands comes at once."""

import io
import os
import sys

from bot.processes.startup import frozen_imports


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a log may hold characters that the locale cannot show
    try:
        if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
            return _list_commands()
        # Spares a scan of every installed package, and no plugin should see the logs that models hold.
        os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
        with frozen_imports():
            from bot.cli import app
        return app.main()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 0


def _list_commands() -> int:
    from bot.cli.help import overview_card
    from infra.chat.screen import Screen
    from jobs.registry import COMMANDS

    Screen(sys.stdout).show("help", overview_card(COMMANDS.groups()))
    return 0
