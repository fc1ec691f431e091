"""Fixed questions with one right answer, to see whether a cheaper build still answers alike."""

import re
from dataclasses import dataclass

from infra.model.base import Prompt

_SYSTEM = "Answer with one word or one number, and nothing else."
_MAX_TOKENS = 24


@dataclass(frozen=True)
class Question:
    text: str
    answer: str  # a pattern

    @property
    def prompt(self) -> Prompt:
        return Prompt(self.text, _SYSTEM, _MAX_TOKENS, temperature=0)

    def is_answered_by(self, reply: str) -> bool:
        """The answer must stand alone: 443 is not in 8443, nor 5 in 5.5."""
        plain = re.sub(r"(?<=\d),(?=\d{3})", "", reply.lower())
        return bool(re.search(rf"(?<![\w-])(?<!\d\.)(?:{self.answer})(?![\w-]|\.\d)", plain))


QUESTIONS = (
    Question("What is 17 times 23?", "391"),
    Question("What is 144 divided by 12?", "12|twelve"),
    Question("What is 2 to the power of 10?", "1024"),
    Question("How many seconds are there in two hours?", "7200"),
    Question("30 of 600 requests failed. What percentage is that?", "5|five"),
    Question("Three replicas each hold 25 connections. How many do they hold in all?", "75"),
    Question("An outage ran from 13:47 to 14:25. How many minutes did it last?", "38"),
    Question("Which TCP port does HTTPS use by default?", "443"),
    Question("Which TCP port does PostgreSQL use by default?", "5432"),
    Question("Which HTTP status code means Too Many Requests?", "429"),
    Question("Which HTTP status code means Gateway Timeout?", "504"),
    Question("Which signal ended a process whose exit code is 137?", "sigkill|kill|9"),
    Question("Which type of DNS record holds an IPv6 address?", "aaaa"),
    Question("How many addresses are in an IPv4 /24 block, counting them all?", "256"),
    Question("What is the capital of Australia?", "canberra"),
    Question("What is the chemical symbol of gold?", "au"),
    Question("Log: 'pool size changed from 50 to 2'. What is the pool's size now?", "2|two"),
    Question("Log: 'GET /cart 200', 'GET /pay 503', 'GET /home 200'. Which path failed?", "pay"),
    Question("Log: 'db1 lag=3s', 'db2 lag=41s', 'db3 lag=9s'. Which database lags most?", "db2"),
    Question("Log: '14:02 deploy', '14:01 backup', '14:03 alert'. Which happened first?", "backup"),
)
