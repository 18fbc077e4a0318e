"""`run`, `shell` and `env`."""

import os
import shutil
from argparse import Namespace
from pathlib import Path

from lockpkg.base.errors import LockpkgError, UsageError
from lockpkg.cli.common import manifest_of, open_project, report
from lockpkg.cli.launch import execute, run_in
from lockpkg.env import shells
from lockpkg.env.activate_files import activate_file, prompt_mark
from lockpkg.env.activation import check_variables
from lockpkg.env.apply import activated, deactivated
from lockpkg.env.prepared import Prepared, environment_folder, load_prepared
from lockpkg.env.ready import write_ready_files


def run(arguments: Namespace) -> None:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("`run` needs a command", "write `lockpkg run -- CMD`")
    run_in(ready(arguments), command, pure=arguments.pure)


def env(arguments: Namespace) -> None:
    before, form = dict(os.environ), _shell_name(arguments)
    after, more = deactivated(before), []
    ours: dict[str, str] = {}
    if not arguments.deactivate:
        prepared = _with_ready_files(arguments)
        after, ours = (activated(each, prepared.variables, prepared.paths) for each in (before, {}))
        if form == "direnv":
            more = [f"watch_file {shells.quote(file, form)};" for file in prepared.inputs]
        elif form != "github":
            more = [shells.hold_line(prepared.needed, form)]
    changed = {
        name: after.get(name)
        for name in sorted({*before, *after})
        if name in ours or before.get(name) != after.get(name)
    }
    lines = shells.github_lines(changed) if form == "github" else shells.script_lines(changed, form)
    report(arguments, changed, lines + more)


def shell(arguments: Namespace) -> None:
    prepared, name, environment = _with_ready_files(arguments), _shell_name(arguments), arguments.environment
    own = os.environ.get("SHELL", "")
    program = shutil.which(own if os.path.basename(own) == name else name)
    if program is None:
        raise LockpkgError(f"{name} is not installed", "choose another with --shell")
    if arguments.pure:
        command = [program, *shells.WITHOUT_START_UP_FILES[name]]
        more = {"PS1": f"{prompt_mark(prepared.root, environment)}$ "}
    else:
        file = Path(environment_folder(prepared.root, environment), activate_file(name))
        zdotdir = os.environ.get("ZDOTDIR") or os.path.expanduser("~")
        command, more = shells.interactive_command(program, name, file, zdotdir)
    execute(command, activated(dict(os.environ), prepared.variables, prepared.paths, pure=arguments.pure) | more)


def ready(arguments: Namespace) -> Prepared:
    """The environment's activation, after any downloads that it needs."""
    environment = arguments.environment
    if prepared := load_prepared(manifest_of(arguments), environment):
        return prepared
    from lockpkg.install import environment as environments
    from lockpkg.install.generations import commit
    from lockpkg.install.licenses import check_licenses

    project = open_project(arguments)
    with project.exclusively():
        project.manifest.environment(environment)
        lock = project.resolve()
        check_variables(project.graph(lock, environment), environment)
        check_licenses(project, lock, environment)
        plan = environments.realise(project, lock, environment, "downloads")
        return commit(project, lock, plan, environment, must_last=False)


def _with_ready_files(arguments: Namespace) -> Prepared:
    """`activate` goes by file times, and must learn that a file which was only touched is still the same."""
    prepared = ready(arguments)
    write_ready_files(prepared, arguments.environment)
    return prepared


def _shell_name(arguments: Namespace) -> str:
    own = os.path.basename(os.environ.get("SHELL", ""))
    return str(arguments.shell or (own if own in shells.SHELLS else "bash"))
