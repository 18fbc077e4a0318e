"""Every command, on a small project and on a large one, beside pixi's or Nix's like command.

    python benchmarks/commands.py WORK [--only REGEX] [--project small|large]

lockpkg is installed from its wheel. Needs pixi and nix on PATH, conda-forge, and 25 GB in the folder WORK.
"""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path
from string import Template
from typing import NamedTuple

from command_projects import Workbench, install_from_wheel

from lockpkg.base.files import remove_tree


class Case(NamedTuple):
    """`before` is a script that runs untimed. Each run finds `out` absent, and the project as it was."""

    command: str
    peer: str = ""
    before: str = ""
    folder: str = "."
    # A server is timed until it prints this.
    ready: str = ""


PUSH = "lockpkg push out -e little --key ../key --allow-impure"
CASES = [
    Case("lockpkg run -- true", "pixi run true"),
    Case("python -c pass"),
    Case("bash -c '. .lockpkg/default/activate'", "pixi run true"),
    Case("bash -c :"),
    Case("lockpkg install", "pixi install"),
    Case("lockpkg --help", "pixi --help"),
    Case("lockpkg path python"),
    Case("lockpkg list", "pixi list"),
    Case("lockpkg tree", "pixi tree"),
    Case("lockpkg lock --check", "pixi lock --check"),
    # `--json` takes the way that the three above take after any change.
    Case("lockpkg list --json", "pixi list --json"),
    Case("lockpkg tree --json", "pixi tree"),
    Case("lockpkg lock --check --json", "pixi lock --check --json"),
    Case("lockpkg lock", "pixi lock"),
    Case("lockpkg env", "pixi shell-hook"),
    Case("lockpkg shell"),
    Case("lockpkg init", "pixi init", "mkdir out", "out"),
    Case("lockpkg install libpng", "pixi add libpng"),
    Case("lockpkg install --dry-run"),
    Case("lockpkg remove python", "pixi remove python"),
    Case("lockpkg update libpng --dry-run"),
    Case("lockpkg outdated", "pixi update --dry-run -e default"),
    Case("lockpkg source add ../key.public"),
    Case("lockpkg search llvm", "pixi search llvmdev"),
    Case("lockpkg show llvm-bin", "pixi search llvmdev"),
    Case("lockpkg log -e little tool"),
    Case("lockpkg sbom"),
    Case("lockpkg schema manifest"),
    Case("lockpkg completions bash", "pixi completion --shell bash"),
    Case("lockpkg direnv"),
    Case("lockpkg export -e little out"),
    Case("lockpkg check -e little tool"),
    Case("lockpkg develop -e little tool --source out -- true"),
    Case("lockpkg bisect -e little tool --good v1 --bad v4 -- sh -c 'grep -q 1 $TOOL/number'"),
    Case("lockpkg why gcc", "pixi tree --invert gcc_impl_linux-64"),
    Case("lockpkg diff ../saved/lock.toml"),
    Case("lockpkg worker --folder project/out", folder="..", ready="Taking"),
    Case("lockpkg key generate new --out out", "nix key generate-secret --key-name new"),
    Case("lockpkg key revoke $PUBLIC"),
    Case("lockpkg cache add ../cache --key $PUBLIC"),
    Case(PUSH),
    Case("lockpkg bundle out -e little --key ../key --allow-impure"),
    Case("lockpkg cache prune out --older-than 0", before=PUSH),
    Case("lockpkg cache resign out --from $PUBLIC --key ../key", before=PUSH),
    Case("lockpkg serve out --port 0", before="mkdir out", ready="http"),
    Case("lockpkg generations"),
    Case("lockpkg rollback", before="lockpkg install libpng"),
    Case("lockpkg gc", "nix-store --gc --print-dead"),
    Case("lockpkg doctor", "pixi info"),
    Case("lockpkg verify", "nix store verify --all --no-trust"),
]


def seconds_of(command, case, bench):
    bench.restore()
    remove_tree(bench.project / "out")
    if case.before:
        bench.run(case.before)
    words, variables = shlex.split(Template(command).safe_substitute(bench.variables)), os.environ | bench.variables
    with open(bench.folder / "output.log", "w") as log:
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE if case.ready else log,
            "stderr": subprocess.STDOUT,
        }
        started = time.perf_counter()
        with subprocess.Popen(words, cwd=bench.project / case.folder, env=variables, text=True, **streams) as process:
            succeeded = any(case.ready in line for line in process.stdout) if case.ready else process.wait() == 0
            seconds = time.perf_counter() - started
            process.terminate()
    if not succeeded:
        sys.exit(f"{command} failed:\n{(bench.folder / 'output.log').read_text()}")
    return seconds


def medians(case, bench, budget):
    """Ours and the peer's, taking turns after one round that is not counted."""
    bench.register_with_nix()
    rounds, end = [], time.monotonic() + budget
    while len(rounds) < 4 or (time.monotonic() < end and len(rounds) < 100):
        rounds.append([seconds_of(command, case, bench) for command in (case.command, case.peer) if command])
    bench.restore()
    return [statistics.median(each) for each in zip(*rounds[1:], strict=True)]


def cells(ours, theirs=None):
    def shown(seconds):
        return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.02)}f} ms"

    return [shown(ours), f"{shown(theirs)} ({ours / theirs:.2f}x)" if theirs else ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="the commands that match")
    parser.add_argument("--project", choices=("small", "large"), help="the default is both")
    parser.add_argument("--seconds", type=float, default=1, help="spent on each command, for at least three runs")
    parser.add_argument("--gigabytes", type=int, default=20, help="the size of the large store")
    arguments = parser.parse_args()
    work, sizes = arguments.work.resolve(), {"small": 0, "large": arguments.gigabytes}
    os.environ.pop("PYTHONPATH", None)
    os.environ["PATH"] = f"{install_from_wheel(work / 'venv')}:{os.environ['PATH']}"
    benches = {name: Workbench(work / name, size) for name, size in sizes.items() if arguments.project in (None, name)}
    print(", ".join(f"The {name} store has {bench.store_size() / 1e9:.1f} GB" for name, bench in benches.items()))
    print(f"\n| Command | Peer |{''.join(f' {name.title()} | Peer |' for name in benches)}")
    print("|---" * (2 + 2 * len(benches)) + "|")
    for case in [each for each in CASES if re.search(arguments.only, each.command)]:
        names = [f"`{each.removeprefix('lockpkg ')}`" if each else "" for each in (case.command, case.peer)]
        figures = [cell for bench in benches.values() for cell in cells(*medians(case, bench, arguments.seconds))]
        print(f"| {' | '.join(names + figures)} |", flush=True)


if __name__ == "__main__":
    main()
