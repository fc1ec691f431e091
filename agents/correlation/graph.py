"""Who calls whom."""

from collections.abc import Mapping, Sequence


class Graph:
    """Where the links are not known, any service may call any other."""

    def __init__(self, names: Sequence[str], depends_on: Mapping[str, Sequence[str]] | None) -> None:
        self.known = depends_on is not None
        self._links = dict.fromkeys(names, names) if depends_on is None else depends_on

    def callees(self, name: str) -> list[str]:
        return [each for each in self._links.get(name, ()) if each != name]

    def below(self, name: str) -> dict[str, list[str]]:
        """All that a service depends on, nearest first, each with the services on the way to it."""
        ways: dict[str, list[str]] = {each: [] for each in self.callees(name)}
        for caller in (queue := list(ways)):
            for callee in self.callees(caller):
                if callee != name and callee not in ways:
                    ways[callee] = [*ways[caller], caller]
                    queue.append(callee)
        return ways
