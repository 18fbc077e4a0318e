"""What a change costs once Halide 14 or LLVM 14 has been built.

    python benchmarks/rebuilds.py halide v14.0.0.tar.gz WORK [STEP...]
    python benchmarks/rebuilds.py llvm CLONE_AT_LLVM_14 WORK [STEP...] [--warm HOME PROJECT]

first    The first build, with the toolchain installed
five     `update` and `install` after a commit that changes five .cpp files
header   The same after an edit to a header that nearly all include (LLVM only)
bisect   A planted fault among 64 commits (Halide only)
empty    The commit of `five` from an empty cache, to compare addresses. If it is stopped, it goes on when run again
resume   The commit of `five` from an empty cache, killed half way and started again. It fills a shared compiler cache
shared   A second home, with that cache
workers  That commit from an empty cache, on two workers in network namespaces, one killed on the way. Needs root

`first`, `header`, `empty`, `resume` and `workers` each cost a whole build. WORK keeps the results, so steps can be run
apart.
With --deltas, which needs nginx, `five` and `header` also count the bytes that a colleague downloads for the update.
With --warm, an earlier build of that clone by PROJECT stands in for `first`. Its manifest and lock are put back.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tomli
import tomli_w
from cache_data import nginx, take_bytes_sent
from rebuild_bench import CHECKOUT, Machine, Upstream

sys.path.append(str(CHECKOUT / "tests/builds"))
from worker_machines import ssh_server, worker

BRANCH = "benchmark"
TOOLS = {"toolchain": "*", "build-tools": "*", "bubblewrap": "*"}


class Subject(NamedTuple):
    """`sources` matches the .cpp files that edits are spread over. `environments` hold all that the build needs."""

    sources: str
    environments: dict
    steps: str


HALIDE_NEEDS = {"llvm-bin": {"version": "14.0.6", "options": {"projects": ["clang"]}}}
HALIDE_NEEDS |= dict.fromkeys(("libjpeg-turbo", "libpng", "zlib"), "*")
SUBJECTS = {
    "halide": Subject(
        r"src/\w+\.cpp", {"tools": TOOLS, "needs": HALIDE_NEEDS}, "first five bisect resume shared workers"
    ),
    "llvm": Subject(
        r"llvm/lib/(Analysis|CodeGen|Transforms/\w+)/\w+\.cpp", {"tools": TOOLS}, "first five header empty"
    ),
}
HEADER = "llvm/include/llvm/ADT/STLExtras.h"
HEADER_EDIT = (
    "  return std::find(adl_begin(Range), adl_end(Range), Element) != adl_end(Range);",
    "  for (auto &&Each : Range)\n    if (Each == Element)\n      return true;\n  return false;",
)
FAULTY = "src/IROperator.cpp"
# Halide's build runs Halide, so the fault must be in a function that the build does not use.
FAULT = ('"asinh_f32"', '"sinh_f32"')
FAULT_AT = 41
REPRODUCER = """\
#include "Halide.h"
int main() { return Halide::evaluate<float>(Halide::asinh(Halide::Expr(1.0f))) > 1; }
"""
REPRODUCE = (
    'c++ -std=c++17 fault.cpp -I"$HALIDE_ROOT/include" -L"$HALIDE_ROOT/lib" -lHalide -o fault || exit 126; ./fault'
)


def with_function(text):
    """Each is new, so that a step that is run again compiles again."""
    name = f"added_{time.time_ns()}"
    return f"{text}\nint {name}(int);\nint {name}(int n) {{ return n + 1; }}\n"


class Benchmark:
    def __init__(self, arguments, stack):
        self.name, self.work, self.stack = arguments.subject, arguments.work.resolve(), stack
        self.subject, self.with_deltas = SUBJECTS[self.name], arguments.deltas
        self.upstream = Upstream(arguments.source.resolve(), self.work / "upstream")
        self.entry, self.variables = {"git": str(self.upstream.folder), "rev": BRANCH}, {}
        self.file = self.work / "results.json"
        self.results = json.loads(self.file.read_text()) if self.file.exists() else {}
        self.upstream.point(BRANCH, self.upstream.id_of("base"))
        self.main = self.borrow(*map(Path.resolve, arguments.warm)) if arguments.warm else self.machine("main")

    def machine(self, name, *, builds=True):
        machine = Machine(self.work / name / "home", self.work / name / "project", self.variables)
        if not (machine.home / "sources").exists():
            (self.work / "downloads").mkdir(exist_ok=True)
            (machine.home / "sources").mkdir()
            (machine.home / "sources/archives").symlink_to(self.work / "downloads")
        self.write_manifest(machine, self.subject.environments if builds else {})
        return machine

    def write_manifest(self, machine, environments):
        tables = {name: {"packages": packages} for name, packages in environments.items()}
        manifest = {"packages": {self.name: self.entry, "toolchain": "*"}, "environments": tables}
        (machine.project / "lockpkg.toml").write_text(tomli_w.dumps(manifest))
        machine.run("lock")
        machine.run("update", self.name)
        for name in environments:
            machine.run("install", "-e", name)

    def borrow(self, home, project):
        """Git is led from the project's repository to ours, so that the home's copy of it serves too."""
        for file in (project / "lockpkg.toml", project / "lock.toml"):
            self.stack.callback(file.write_bytes, file.read_bytes())
        (node,) = tomli.loads((project / "lock.toml").read_text())["package"][self.name].values()
        self.entry = {"git": node["source"]["git"], "rev": BRANCH, "options": node["options"]}
        redirection = (f"url.{self.upstream.folder.as_uri()}.insteadOf", Path(self.entry["git"]).as_uri())
        self.variables = dict(zip(("GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0"), redirection, strict=True))
        self.variables["GIT_CONFIG_COUNT"] = "1"
        machine = Machine(home, project, self.variables)
        self.write_manifest(machine, {})
        machine.run("install", "--no-build")
        return machine

    def note(self, step, timed, **more):
        hits, total = timed.counts("compiles cached")
        result = {"wall": round(timed.wall, 1), "cpu": round(timed.cpu, 1), "compiled": total - hits, "of": total}
        if step != "first" and (first := self.results.get("first")):
            result["as fast as the first"] = {each: round(first[each] / result[each], 2) for each in ("wall", "cpu")}
        self.results[step] = result | more
        self.file.write_text(json.dumps(self.results, indent=1))
        print(step, json.dumps(self.results[step]), flush=True)

    def first(self):
        self.note("first", self.main.run("install"))

    def five(self):
        self.bump("five", dict.fromkeys(self.upstream.spread(self.subject.sources, 5), with_function))

    def header(self):
        self.bump("header", {HEADER: lambda text: text.replace(*HEADER_EDIT)})

    def bump(self, step, edits):
        with ExitStack() as stack:
            download = stack.enter_context(self.colleague(step)) if self.with_deltas else None
            sizes = {"bytes in full": download()} if download else {}
            self.upstream.point(BRANCH, commit := self.upstream.commit("base", edits))
            timed = self.main.run("update", self.name) + self.main.run("install")
            sizes |= {"bytes of the update": download()} if download else {}
        self.note(step, timed, files=list(edits), commit=commit, entry=self.main.entry(self.name), **sizes)

    @contextmanager
    def colleague(self, step):
        """Yields a function that pushes the package and returns the bytes that another home downloads for it."""
        folder = self.work / f"{step}-{time.time_ns()}"
        (folder / "www").mkdir(parents=True)
        self.upstream.point(BRANCH, self.upstream.id_of("base"))
        self.main.run("update", self.name)
        client = self.machine(folder.name, builds=False)
        public = client.run("key", "generate", "benchmark", "--out", folder / "key").stdout.strip()

        def download():
            self.main.run("push", folder / "www", "--key", folder / "key", self.name)
            (client.project / "lock.toml").write_bytes((self.main.project / "lock.toml").read_bytes())
            take_bytes_sent(folder)
            client.run("install", "--no-build")
            return take_bytes_sent(folder)

        with nginx(folder) as port:
            client.settle({"caches": [{"url": f"http://127.0.0.1:{port}", "keys": [public]}]})
            yield download

    def bisect(self):
        commits = [self.upstream.id_of("base")]
        files = self.upstream.spread(self.subject.sources, 64)
        for number in range(1, 65):
            # A stride that mixes small files and large ones.
            edits = {files[number * 27 % 64]: with_function}
            edits = {FAULTY: lambda text: text.replace(*FAULT)} if number == FAULT_AT else edits
            commits.append(self.upstream.commit(commits[-1], edits))
        self.upstream.point("faulty", commits[-1])
        (self.main.project / "fault.cpp").write_text(REPRODUCER)
        timed = self.main.run("bisect", self.name, "--good", "base", "--bad", "faulty", "--", "sh", "-c", REPRODUCE)
        if timed.stdout.split()[-1] != commits[FAULT_AT]:
            sys.exit(f"bisect blamed another commit:\n{timed.stderr}")
        self.note("bisect", timed, builds=[line for line in timed.stderr.splitlines() if line.startswith("Built")])

    def at_five(self, name):
        self.upstream.point(BRANCH, self.results["five"]["commit"])
        return self.machine(name)

    def same_as_five(self, machine):
        return {"same address as five": machine.entry(self.name) == self.results["five"]["entry"]}

    def empty(self):
        machine = self.at_five("empty")
        self.note("empty", machine.run("install"), **self.same_as_five(machine))

    def await_share(self, share, machine, process):
        """Of the main sources, since a build's many generated files take next to no time."""
        sources = self.subject.sources
        machine.await_compiles(f"/build/{self.name}/src/{sources}", share * len(self.upstream.files(sources)), process)

    def resume(self):
        machine = self.at_five("resumed")
        machine.settle({"shared-compiler-cache": {"url": str(self.work / "objects")}})
        killed = machine.start("install")
        self.await_share(0.5, machine, killed)
        killed.kill()
        killed.communicate()
        ended = machine.compiles_ended()
        timed = machine.run("install")
        hits, total = timed.counts("compiles cached")
        twice = ended + total - hits - self.results["first"]["compiled"]
        counts = {"ended before the kill": ended, "of those, compiled again": twice}
        self.note("resume", timed, **counts, **self.same_as_five(machine))

    def shared(self):
        machine = self.at_five("second")
        machine.settle({"shared-compiler-cache": {"url": str(self.work / "objects"), "read-only": True}})
        self.note("shared", machine.run("install"), **self.same_as_five(machine))

    def workers(self):
        client, helper = self.at_five("client"), self.machine("workers", builds=False)
        helper.run("install", *TOOLS, "-e", "tools")
        with ExitStack() as stack:
            within_client, entries, processes = stack.enter_context(network_namespace())[1], [], []
            for number in (1, 2):
                pid, within = stack.enter_context(network_namespace())
                ip = partial(subprocess.run, check=True, text=True)
                here = f"link add to{number} up type veth peer name eth0 netns {pid}\n"
                ip(
                    [*within_client, "ip", "-batch", "-"],
                    input=f"{here}addr add 192.0.2.{4 * number + 1}/30 dev to{number}",
                )
                address = f"192.0.2.{4 * number + 2}"
                ip([*within, "ip", "-batch", "-"], input=f"link set eth0 up\naddr add {address}/30 dev eth0")
                entries.append(stack.enter_context(ssh_server(helper.project / str(pid), address, within)))
                processes.append(stack.enter_context(worker(entries[-1], helper.project, helper.variables, 2, within)))
            client.settle({"workers": entries})

            def kill_one(building):
                self.await_share(0.75, client, building)
                processes[0].kill()

            timed = client.run("install", within=within_client, meanwhile=kill_one)
        remote, total = timed.counts("compiled on workers")
        self.note("workers", timed, remote=f"{remote} of {total}", **self.same_as_five(client))


@contextmanager
def network_namespace():
    """Yields its first process, and a command that enters it."""
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            sys.exit("cannot make a network namespace")
        yield holder.pid, ["nsenter", f"--target={holder.pid}", "--net"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subject", choices=SUBJECTS)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="*", metavar="STEP")
    parser.add_argument("--deltas", action="store_true")
    parser.add_argument("--warm", nargs=2, type=Path, metavar=("HOME", "PROJECT"))
    arguments = parser.parse_args()
    with ExitStack() as stack:
        benchmark = Benchmark(arguments, stack)
        for step in arguments.steps or benchmark.subject.steps.split()[bool(arguments.warm) :]:
            getattr(benchmark, step)()


if __name__ == "__main__":
    main()
