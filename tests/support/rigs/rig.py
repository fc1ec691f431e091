"""A rig is one platform with everything around it, ready to be driven from this process or another.

The platform `cloud-run` has its rig in `cloud_run.py`, as the class `CloudRunRig`, and so on.
Stand-ins make progress as they are polled, never by the clock, so a test need not honour a wait.
"""

import importlib
import os
from contextlib import ExitStack
from typing import ClassVar

import pytest

from infra.core.environment import Environment
from infra.platforms.registry import PLATFORMS

_SLOW = {"kubernetes": pytest.param("kubernetes", marks=pytest.mark.slow)}  # it needs a control plane
EVERY_PLATFORM = tuple(_SLOW.get(name, name) for name in PLATFORMS)
MANAGED_PLATFORMS = tuple(name for name in EVERY_PLATFORM if name != "external")


class Rig:
    """While it is entered, `variables` are set in this process, and so in those that it starts."""

    platform_class: ClassVar[type]
    refuses: ClassVar[frozenset] = frozenset()  # the verbs that this platform never does
    resized: ClassVar[dict] = {}  # fields of the deployment that make `scale` change something

    def __init__(self, folder):
        self.folder = folder
        self.variables = {"GEMMA_SRE_HOME": os.environ["GEMMA_SRE_HOME"]}

    def set_up(self, stack):
        """Enter stand-ins on the ExitStack, add to `variables`, and return the Deployment."""
        raise NotImplementedError

    def existing(self):
        """How many servers exist, running or not, counted without the product's help."""
        raise NotImplementedError

    def billing(self):
        """How many of them are running, or could be woken by a request."""
        raise NotImplementedError

    def break_server(self):
        """From now on, a server that starts dies while loading its model."""
        raise NotImplementedError

    def add_unmanaged_server(self):
        """Make someone else's server where ours would be. Return a function: is it still untouched?"""
        raise NotImplementedError

    def platform(self):
        """A new one each time, as each job makes its own."""
        names = Environment.model_fields
        values = {name: os.environ[name.upper()] for name in names if name.upper() in os.environ}
        return self.platform_class(Environment(**values))

    def changed(self, **fields):
        return type(self.deployment)(**self.deployment.model_dump(exclude_unset=True) | fields)

    def __enter__(self):
        with ExitStack() as stack:
            self.deployment = self.set_up(stack)
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            for name, value in self.variables.items():
                patch.setenv(name, value)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def rig_for(platform, folder):
    module = importlib.import_module(f"tests.support.rigs.{platform.replace('-', '_')}")
    return getattr(module, platform.title().replace("-", "") + "Rig")(folder)
