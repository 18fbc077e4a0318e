"""Solving for conda packages and wheels, and keeping earlier answers while the question stays the same."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lockpkg.base.context import Context
from lockpkg.base.hashing import hash_value
from lockpkg.base.platforms import version_numbers
from lockpkg.lock.model import Node, Requires
from lockpkg.sources.pins import PrebuiltPin

if TYPE_CHECKING:
    from lockpkg.sources.rattler_process import Rattler


def pins_of(nodes: Iterable[Node]) -> list[PrebuiltPin]:
    return [node.source for node in nodes if isinstance(node.source, PrebuiltPin)]


class PrebuiltSolver:
    def __init__(
        self, context: Context, platform: str, kept: Iterable[Node], updated: Iterable[Node], seeds: Iterable[Node]
    ) -> None:
        """The wheels of `updated` nodes may move, also where `kept` nodes share them."""
        self._context = context
        self._platform = platform
        self._kept = list(kept)
        self._updated = updated
        self._seeds = seeds
        self._answers = {pin.query: pin for pin in pins_of(self._kept)}
        self._joint: dict[tuple[str, ...], list[str]] = {}
        self._children = ExitStack()

    def close(self) -> None:
        self._children.close()

    @cached_property
    def _rattler(self) -> Rattler:
        from lockpkg.sources.rattler_process import Rattler

        return self._children.enter_context(Rattler())

    def solve(
        self, name: str, requires: Requires, python: str, all_pypi: tuple[str, ...], *, anew: bool
    ) -> PrebuiltPin:
        """`python` is the environment's version where this package uses it; `all_pypi`, all that it asks of PyPI."""
        query = hash_value([self._platform, requires, python, all_pypi if requires.pypi else ()])[:16]
        pin = self._answers.get(query)
        if pin is None and not anew:
            pin = next((seed for seed in pins_of(self._seeds) if seed.query == query), None)
        if pin is None or self._is_overruled(pin, all_pypi):
            self._context.reporter.say(f"Solving {name} for {self._platform}")
            pin = PrebuiltPin(query, python=python if requires.pypi else "", exclude=requires.exclude)
            pin = self._with_conda(pin, requires, python) if requires.conda else pin
            pin = self._with_wheels(pin, requires, all_pypi) if requires.pypi else pin
        self._answers[query] = pin
        return pin

    def _is_overruled(self, pin: PrebuiltPin, all_pypi: tuple[str, ...]) -> bool:
        joint = self._joint.get((pin.python, *all_pypi))
        if joint is None:
            return False
        from lockpkg.sources.wheels import requirement_for

        return not set(map(requirement_for, pin.wheels)).issubset(joint)

    def _with_conda(self, pin: PrebuiltPin, requires: Requires, python: str) -> PrebuiltPin:
        from lockpkg.sources import conda

        for node in self._kept:
            # Another package's wheels changed the question, but not this half of it.
            if (
                node.requires == requires
                and isinstance(node.source, PrebuiltPin)
                and node.source.python == python != ""
            ):
                return replace(node.source, query=pin.query, wheels={})
        glibc = requires.glibc or conda.DEFAULT_GLIBC
        found = conda.solve(
            self._context, self._rattler, requires.conda, requires.conda_without, self._platform, glibc, python
        )
        return replace(pin, conda=found.files, size=found.size, glibc=found.glibc)

    def _with_wheels(self, pin: PrebuiltPin, requires: Requires, all_pypi: tuple[str, ...]) -> PrebuiltPin:
        """A package holds all the wheels that it needs, at the versions of the environment's joint solve."""
        from lockpkg.sources import wheels

        if (question := (pin.python, *all_pypi)) not in self._joint:
            released = _locked_wheels(self._updated)
            earlier = [wheel for name, wheel in _locked_wheels(self._kept).items() if name not in released]
            joint = wheels.solve(self._context, all_pypi, self._platform, pin.python, preferring=earlier)
            self._joint[question] = [wheels.requirement_for(wheel.file) for wheel in joint]
        found = wheels.solve(self._context, requires.pypi, self._platform, pin.python, exactly=self._joint[question])
        return replace(
            pin,
            wheels={wheel.file: wheel.sha256 for wheel in found},
            size=pin.size + sum(wheel.size for wheel in found),
            glibc=max([pin.glibc, *(wheels.glibc_needed(wheel.file) for wheel in found)], key=version_numbers),
        )


def _locked_wheels(nodes: Iterable[Node]) -> Mapping[str, str]:
    """One `name==version` for each name."""
    from lockpkg.sources.wheels import requirement_for

    requirements = (requirement_for(file) for pin in pins_of(nodes) for file in pin.wheels)
    return {requirement.partition("==")[0]: requirement for requirement in requirements}
