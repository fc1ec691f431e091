"""A LoadGenerator for vLLM, llama.cpp or any other OpenAI-compatible server."""

import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from infra.load.base import LoadResult, RequestTiming, Traffic, Watcher
from infra.load.closed_loop import ClosedLoop
from infra.load.stream import RequestBuilder
from infra.model import failures
from infra.model.base import Endpoint

_WATCH_SECONDS = 0.25
_SPARE_FILES = 256
_PROBE_TRIES = 3  # a server that fails now and then can still be measured

_USAGE = {"stream_options": {"include_usage": True}}
_FULL_LENGTH = {"ignore_eos": True}
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# As we want them, and then plainer, for a server that rejects what it does not know.
_OPTIONS: tuple[dict[str, Any], ...] = (
    {**_USAGE, **_FULL_LENGTH, **_NO_THINKING},
    {**_USAGE, **_FULL_LENGTH},
    _USAGE,
    {},
)


class StreamingLoad:
    def __init__(self, endpoint: Endpoint, model: str, idle_timeout: float) -> None:
        self._builder, self._model, self._idle_timeout = RequestBuilder(endpoint), model, idle_timeout
        self._options = _OPTIONS

    def probe(self, traffic: Traffic, watch: Watcher) -> RequestTiming:
        options, tries = self._options, _PROBE_TRIES
        while (measured := self._run(traffic, options[0], watch)).failure:
            if isinstance(measured.failure, failures.Rejected) and len(options) > 1:
                options = options[1:]
            elif "timeout" in measured.errors or not (tries := tries - 1):
                raise measured.failure
        self._options = options
        return measured.samples[0]

    def run(self, traffic: Traffic, watch: Watcher) -> LoadResult:
        _raise_open_file_limit(traffic.concurrency + _SPARE_FILES)
        return self._run(traffic, self._options[0], watch)

    def _run(self, traffic: Traffic, options: dict[str, Any], watch: Watcher) -> LoadResult:
        """The streams have a thread of their own, so that a slow `watch` delays no timing."""
        watch(0)
        loop = ClosedLoop(self._builder, partial(self._body, traffic, options), self._idle_timeout)
        with ThreadPoolExecutor(1) as thread:
            try:
                running = thread.submit(asyncio.run, loop.run(traffic.concurrency, traffic.requests))
                while not wait([running], _WATCH_SECONDS).done:
                    watch(loop.ended)
            finally:
                loop.cancelled = True
        return running.result()

    def _body(self, traffic: Traffic, options: dict[str, Any]) -> dict[str, Any]:
        text = traffic.prompt()
        return {
            "model": self._model,
            **({"prompt": text} if traffic.raw else {"messages": [{"role": "user", "content": text}]}),
            "max_tokens": traffic.output_tokens,
            "temperature": 0,
            "stream": True,
            **options,
        }


def _raise_open_file_limit(needed: int) -> None:
    """The usual soft limit is 1,024. If it cannot be raised, streams beyond it fail as `client` errors."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
