"""`python -m bot`, for a checkout that is not installed, as under a buildpack."""

import sys

from bot.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
