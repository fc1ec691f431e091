"""The console script."""

from bot.processes.startup import frozen_imports


def main() -> int:
    with frozen_imports():
        from bot.cli import app
    return app.main()
