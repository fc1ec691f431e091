"""A token typed as part of a command is in a channel or a shell's history, so it is no longer a secret."""

import re

from infra.core.errors import UsageError

_TOKEN = re.compile(r"(?<![A-Za-z0-9])hf_[A-Za-z0-9]{20}|^\W*token\b.*\bhf_(?!token)\w")
_LOG_COMMANDS = ("logs", "uploads")  # a token in a log is masked like any other secret


class TokenExposed(UsageError):
    exit_code = 1

    def __init__(self) -> None:
        super().__init__(
            "That holds a Hugging Face token, so I refused it and kept nothing of it.",
            "Treat it as leaked: rotate it at huggingface.co/settings/tokens, and delete the message or the "
            "line in your shell's history. Then run `token` by itself, which asks for the new one privately.",
        )


def holds_token(text: str) -> bool:
    return bool(_TOKEN.search(text))


def refuse_token(command: str, arguments: str) -> None:
    if command.lower() not in _LOG_COMMANDS and holds_token(f"{command} {arguments}"):
        raise TokenExposed
