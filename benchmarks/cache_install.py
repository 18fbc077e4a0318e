"""Installing from a cache into an empty store, beside Nix, pixi and micromamba.

    python benchmarks/cache_install.py WORK [llvm] [small-files] [throttled] [deltas] [serve]

Needs nginx, nix, pixi and micromamba on PATH, and 20 GB in the folder WORK.
"""

import argparse
import json
import mmap
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from cache_data import LOCKPKG, NIX, Dataset, call, nginx, take_bytes_sent, throttle
from chart import bar_chart

from lockpkg.base.files import remove_tree
from lockpkg.sources.conda import split_file

LLVM = ["llvmdev=19.1.7", "mlir=19.1.7"]
SMALL_FILES = ["libboost-headers=1.91.0"]

# More than any contender writes.
TOUCHED_BYTES = 5 << 30


class Contender:
    def __init__(self, name, command, cwd, state, **variables):
        """`state` is the folder that holds all that the command stores."""
        self.name, self.command, self.cwd, self.state, self.variables = name, command, cwd, state, variables
        self.seconds, self.sent, self.memory = [], 0, 0

    def run(self, work, *, cold=True):
        if cold:
            remove_tree(self.state)
            self.state.mkdir()
        os.sync()
        touch_free_memory()
        take_bytes_sent(work)
        with open(work / "output.log", "w") as log:
            started = time.perf_counter()
            command = list(map(str, self.command))
            process = subprocess.Popen(command, cwd=self.cwd, env=os.environ | self.variables, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            self.seconds.append(time.perf_counter() - started)
        self.sent, self.memory = take_bytes_sent(work), max(self.memory, usage.ru_maxrss * 1024)
        if status or self.sent < 1e6:
            sys.exit(f"{self.name} did not install from the server:\n{(work / 'output.log').read_text()}")


def touch_free_memory():
    """A virtual machine may hand free memory back to its host, and the next writer then pays to get it again."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    call(sys.executable, "-c", f"import mmap; mmap.mmap(-1, {TOUCHED_BYTES}, {flags})")


def lockpkg_contender(data, port, compression="default"):
    data.push(compression)
    folder, state = data.work / f"client-{compression}", data.work / "state"
    command = data.lockpkg_client(f"http://127.0.0.1:{port}/{data.name}/{compression}", folder)
    name = "lockpkg" if compression == "default" else f"lockpkg, pushed with {compression}"
    return Contender(name, command, folder, state, LOCKPKG_HOME=str(state))


def peers(data, port):
    work, url, state = data.work, f"http://127.0.0.1:{port}/{data.name}", data.work / "state"
    store_path, paths = data.publish_for_nix(), data.publish_for_conda()
    trust = ["--option", "trusted-public-keys", (work / "nix.public").read_text()]
    nix = [*NIX, "copy", "--from", f"{url}/nix", "--to", state / "root", *trust, store_path]
    (work / "explicit.txt").write_text(
        "\n".join(["@EXPLICIT", *(f"{url}/channel/{p}#{sha}" for p, sha in paths.items())])
    )
    micromamba = ["micromamba", "create", "-y", "--no-rc", "-r", state, "-p", state / "env", "-f", "explicit.txt"]
    project = work / "pixi"
    remove_tree(project)
    project.mkdir()
    (project / ".pixi").symlink_to(state)
    state.mkdir(exist_ok=True)
    wanted = "".join(f'"{split_file(path)[0]}" = "*"\n' for path in paths)
    workspace = f'[workspace]\nchannels = {json.dumps([f"{url}/channel"])}\nplatforms = ["linux-64"]\n'
    (project / "pixi.toml").write_text(f"{workspace}[dependencies]\n{wanted}")
    call("pixi", "lock", cwd=project, PIXI_CACHE_DIR=str(state / "cache"))
    return [
        Contender("Nix", nix, work, state, XDG_CACHE_HOME=str(state)),
        Contender("pixi", ["pixi", "install", "--frozen"], project, state, PIXI_CACHE_DIR=str(state / "cache")),
        Contender("micromamba", micromamba, work, state, HOME=str(state)),
    ]


def race(title, data, port, rounds, compressions=("default",), picture=None):
    contenders = [*(lockpkg_contender(data, port, each) for each in compressions), *peers(data, port)]
    for _ in range(rounds):
        for contender in contenders:
            contender.run(data.work)
    print(f"\n{title}. {data.describe()}. Median of {rounds}.\n")
    print("| Tool | Time | Range | Against lockpkg | Sent | Peak memory |\n|---|---|---|---|---|---|")
    for each in contenders:
        seconds = statistics.median(each.seconds)
        ratio = seconds / statistics.median(contenders[0].seconds)
        spread = f"{min(each.seconds):.2f} to {max(each.seconds):.2f} s"
        amounts = f"{each.sent / 1e6:.1f} MB | {each.memory / 1e6:.0f} MB"
        print(f"| {each.name} | {seconds:.2f} s | {spread} | {ratio:.2f}x | {amounts} |")
    if picture:
        shown = [contenders[0], *contenders[len(compressions) :]]
        medians = {each.name: statistics.median(each.seconds) for each in shown}
        picture.write_text(bar_chart("Installing LLVM and MLIR from a cache into an empty store", medians))


def deltas(work, port):
    print("\nUpdating llvmdev.\n")
    print("| From | To | Full install | Update | Share | Time | Peak memory |\n|---|---|---|---|---|---|---|")
    for name, versions in (("patch", ("22.1.1", "22.1.2")), ("major", ("21.1.8", "22.1.2"))):
        old, new = (Dataset(work, name, [f"llvmdev={version}"]) for version in versions)
        lockpkg_contender(old, port).run(work)
        update = lockpkg_contender(new, port)
        update.run(work, cold=False)
        full = lockpkg_contender(new, port)
        full.run(work)
        sizes = f"{full.sent / 1e6:.1f} MB | {update.sent / 1e6:.1f} MB | {update.sent / full.sent:.1%}"
        print(f"| {' | '.join(versions)} | {sizes} | {update.seconds[0]:.2f} s | {update.memory / 1e6:.0f} MB |")


def serve(work):
    data = Dataset(work, "served", ["libllvm19=19.1.7"])
    data.push()
    print(f"\n`lockpkg serve`. {data.describe()}.\n")
    print("| Clients at once | Succeeded | Time | Server's peak memory so far |\n|---|---|---|---|")
    with subprocess.Popen(
        [LOCKPKG, "serve", data.www / "default", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            command = data.lockpkg_client(server.stdout.readline().strip(), work / "client")
            for count in (1, 10, 50, 50):
                remove_tree(work / "state")
                homes = [os.environ | {"LOCKPKG_HOME": str(work / "state" / str(number))} for number in range(count)]
                started = time.perf_counter()
                clients = [
                    subprocess.Popen(command, cwd=work / "client", env=home, stderr=subprocess.PIPE) for home in homes
                ]
                said = [client.communicate()[1] for client in clients]
                good = sum(not c.returncode and b"warning" not in text for c, text in zip(clients, said, strict=True))
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
                print(f"| {count} | {good} | {time.perf_counter() - started:.1f} s | {peak * 1024 / 1e6:.0f} MB |")
        finally:
            server.terminate()


def main():
    parts = {
        "llvm": lambda: race("Loopback", Dataset(work, "llvm", LLVM), port, rounds, settings, arguments.picture),
        "small-files": lambda: race("Loopback", Dataset(work, "small", SMALL_FILES), port, rounds),
        "throttled": lambda: race("100 Mbit/s", Dataset(work, "llvm", LLVM), throttle(port, 100e6), 1, settings),
        "deltas": lambda: deltas(work, port),
        "serve": lambda: serve(work),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--no-max", action="store_true", help="leave out the strongest compression, which is slow to push"
    )
    parser.add_argument("--picture", type=Path, metavar="SVG", help="draw the llvm part")
    arguments = parser.parse_args()
    rounds = arguments.rounds
    work, settings = arguments.work.resolve(), ("default",) if arguments.no_max else ("default", "max")
    (work / "www").mkdir(parents=True, exist_ok=True)
    with nginx(work) as port:
        for part in arguments.parts or parts:
            parts[part]()
            sys.stdout.flush()
    remove_tree(work / "state")


if __name__ == "__main__":
    main()
