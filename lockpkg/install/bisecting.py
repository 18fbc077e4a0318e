"""Finding the first commit of a package with which a command fails."""

import signal
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lockpkg.base import places
from lockpkg.base.errors import LockpkgError
from lockpkg.base.platforms import this_platform
from lockpkg.base.urls import locate
from lockpkg.build.failures import BuildFailed
from lockpkg.install.environment import open_caches
from lockpkg.install.project import Project
from lockpkg.install.trials import run_trial, trial_variables, with_node
from lockpkg.lock.keys import Keys
from lockpkg.lock.model import Lock, Node, closure, listed
from lockpkg.sources.git_history import History
from lockpkg.sources.git_remote import Remote
from lockpkg.sources.pins import GitPin
from lockpkg.spec.manifest import Entry

Verdict = Literal["good", "bad", "skipped"]
_SKIP = 125
_CANNOT_RUN = (126, 127)
_MOST_CACHE_LOOKUPS = 256
_STDERR = 2


class Trial(NamedTuple):
    """With `must_build`, a commit that does not build is bad, and otherwise it is skipped."""

    command: Sequence[str]
    environment: str
    sandbox: bool
    must_build: bool


class Bisection:
    def __init__(self, project: Project, lock: Lock, node_id: str, trial: Trial) -> None:
        self._project = project
        self._manifest = project.manifest
        self._trial = trial
        self._say = project.context.reporter.say
        self._node = project.graph(lock, trial.environment)[node_id]
        self._url = self._repository(self._node)
        self._remote = Remote(project.context, project.trees.locate(self._url))
        self._caches = open_caches(project)
        self._is_built: dict[str, bool] = {}
        self.verdicts: dict[str, Verdict] = {}

    def find(self, good_rev: str, bad_rev: str) -> tuple[str, str]:
        """The first bad commit and its subject."""
        first_good, last_bad = self._remote.resolve(good_rev), self._remote.resolve(bad_rev)
        history = History(self._remote, first_good, last_bad)
        good, bad = [first_good], last_bad
        template = self._lock_at(bad)
        while untried := [each for each in history.suspects(good, bad) if each not in self.verdicts]:
            commit = self._next(untried, history.suspects(good, bad), template)
            self._say(f"Trying {commit[:12]} ({len(untried)} left): {history.subject(commit)}")
            verdict = self._judge(commit)
            good, bad = [*good, *[commit] * (verdict == "good")], commit if verdict == "bad" else bad
        # A command that always fails, or never does, would otherwise blame a commit at one end.
        for commit, expected in ((first_good, "good"), (last_bad, "bad")):
            if expected not in self.verdicts.values():
                self._say(f"Trying {commit[:12]}, which should be {expected}")
                if (verdict := self._judge(commit)) not in (expected, "skipped"):
                    raise LockpkgError(
                        f"the command finds {commit[:12]} {verdict}, but it was given as --{expected}",
                        "it must exit with 0 for a good commit only, and use neither `lockpkg run` nor a build folder "
                        "that was configured outside `bisect`",
                    )
        if skipped := history.suspects(good, bad):
            raise LockpkgError(
                "\n  ".join(["because some were skipped, the first bad commit is any of:", *skipped, bad]),
                "to find the commit that broke the build, pass --must-build",
            )
        return bad, history.subject(bad)

    def _next(self, untried: list[str], suspects: list[str], template: tuple[Lock, str]) -> str:
        """A commit that needs no build costs next to nothing, however little it tells."""
        for position, commit in enumerate(untried):
            if self._has_build(commit, template, ask_caches=position < _MOST_CACHE_LOOKUPS):
                return commit
        # Commits that do not build come in runs, so each one that was skipped doubles the step aside.
        skipped = len(suspects) - len(untried)
        return untried[min(2**skipped - 1, len(untried) // 2)]

    def _has_build(self, commit: str, template: tuple[Lock, str], *, ask_caches: bool) -> bool:
        """A guess, which takes the recipe and the dependencies to be those of the bad commit."""
        if commit not in self._is_built:
            project, (lock, node_id) = self._project, template
            graph = lock.graph(this_platform())
            node = graph[node_id]
            assert isinstance(node.source, GitPin)
            graph[node_id] = replace(node, source=replace(node.source, commit=commit))
            key = Keys(graph, [node_id], this_platform(), project.hash_folder)[node_id]
            found = any(project.store.has(record.entry) for record in project.records.find(key))
            if not found and self._caches:
                if not ask_caches:
                    return False
                found = any(self._caches.offers(key, node.label))
            self._is_built[commit] = found
        return self._is_built[commit]

    def _judge(self, commit: str) -> Verdict:
        trial = self._trial
        verdict: Verdict
        try:
            lock, _ = self._lock_at(commit)
            variables = trial_variables(self._project, lock, trial.environment, "bisect", sandbox=trial.sandbox)
        except BuildFailed as error:
            self._say(error.message)
            if not trial.must_build:
                # Said at once, since a long run of such commits is tried one by one.
                self._say("If a failing build is the fault that you look for, stop and pass --must-build")
            verdict = "bad" if trial.must_build else "skipped"
        else:
            code = run_trial(trial.command, variables, _STDERR)
            if code == 128 + signal.SIGINT:
                raise KeyboardInterrupt
            if code in _CANNOT_RUN:
                raise LockpkgError(
                    f"the command exited with {code}, which means that it could not be run",
                    "correct it; if that is the fault that you look for, have it exit with 1",
                )
            verdict = "skipped" if code == _SKIP else "bad" if code else "good"
        self._say(f"{commit[:12]} is {verdict}")
        self.verdicts[commit] = verdict
        return verdict

    def _lock_at(self, commit: str) -> tuple[Lock, str]:
        """What `lock` would write if the manifest pinned `commit`, and the package's node in it."""
        project, name, environment = self._project, self._node.name, self._trial.environment
        table = self._manifest.environment(environment)
        entry = table.entries().get(name, Entry())
        pinned = replace(
            entry,
            **dict.fromkeys(("url", "sha256", "path"), ""),
            git=self._url,
            rev=commit,
            pin_from=None,
            version=entry.version if entry.rev else "",
            # It overrules other packages' pins. It would overrule their options too, so it takes those on.
            force=True,
            options={option: self._node.options[option] for option in entry.options},
        )
        table = replace(table, packages=table.packages | {name: pinned}, platforms=(this_platform(),))
        if environment == places.DEFAULT_ENVIRONMENT:
            project.manifest = replace(
                self._manifest, packages=table.packages, platforms=table.platforms, environments={}
            )
        else:
            project.manifest = replace(self._manifest, packages={}, pypi=(), environments={environment: table})
        lock = project.resolve()
        graph = lock.graph(this_platform())
        node_id = next(each for each in closure(graph, listed(graph, environment)) if graph[each].name == name)
        if name not in self._manifest.environment(environment).packages:
            lock = with_node(lock, node_id, replace(graph[node_id], environments=()))
        return lock, node_id

    def _repository(self, node: Node) -> str:
        if isinstance(node.source, GitPin):
            return node.source.git
        spec = self._project.catalogue.find(node.name)
        if not (spec and (url := spec.parsed.source.git)):
            raise LockpkgError(
                f"{node.label} does not come from git, so it has no commits to search",
                "give its entry in the manifest `git = URL` and a `rev`",
            )
        return locate(url, spec.file.parent)
