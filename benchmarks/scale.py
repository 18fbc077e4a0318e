"""Time and memory at the usual size and at ten times that: python benchmarks/scale.py WORK [PART…]

WORK must exist. On tmpfs, the figures do not depend on the disk or on what stays in the page cache.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from lockpkg.base.context import Context
from lockpkg.base.files import remove_tree
from lockpkg.base.hashing import hash_value
from lockpkg.base.platforms import this_platform
from lockpkg.store.entries import Store
from lockpkg.store.placeholders import BUILT_LENGTH, placeholder
from lockpkg.store.records import Record, Records
from lockpkg.store.scan import scan_tree


class Run:
    def __init__(self, folder):
        self.folder, self.home, self.figures = folder, folder / "home", {}
        (folder / "specs").mkdir(parents=True)

    def spec(self, name, more):
        (self.folder / f"specs/{name}.toml").write_text(f'[package]\nname = "{name}"\nversion = "1"\n{more}')

    def lockpkg(self, *arguments, label=""):
        return self.call(sys.executable, "-m", "lockpkg", *arguments, label=label)

    def call(self, *command, label):
        variables = os.environ | {"LOCKPKG_HOME": str(self.home)}
        with open(log := self.folder / "log", "w") as output:
            started = time.monotonic()
            process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, log.read_text()
        if label:
            self.figures[label] = time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
        return log.read_text()

    def through_a_cache(self):
        self.lockpkg("verify", label="`verify`")
        public = next(word for word in self.lockpkg("key", "generate", "a", "--out", "key").split() if word[:2] == "a:")
        self.lockpkg("push", "cache", "--key", "key", "--allow-impure", "--compression=fast", label="`push`")
        self.lockpkg("cache", "add", "cache", "--key", public)
        self.home = self.folder / "another-home"
        self.lockpkg("install", "--no-build", label="`install` from a cache")


def packages(run, count):
    """A tenth are libraries, three tenths use two of those each, and the listed rest use two of these."""
    chance, layers = random.Random(0), [range(0), range(count // 10), range(count // 10, count * 4 // 10)]
    layers.append(listed := range(count * 4 // 10, count))
    for below, layer in pairwise(layers):
        for number in layer:
            needs = "".join(
                f'p{each} = "*"\n' for each in ({below[number % len(below)], chance.choice(below)} if below else ())
            )
            run.spec(f"p{number}", f'[files]\nwhere = "{{{{ prefix }}}}"\n[dependencies]\n{needs}')
    (run.folder / "lockpkg.toml").write_text("[packages]\n" + "".join(f'p{number} = "*"\n' for number in listed))
    run.lockpkg("lock", label="`lock`")
    run.lockpkg("install", label="`install`")
    run.lockpkg("run", "true")
    run.lockpkg("remove", f"p{count - 1}", label="`remove`")
    run.through_a_cache()


def entries(run, count):
    """Ten builds of each package, put there directly to save the time of as many commands."""
    os.environ["LOCKPKG_HOME"] = str(run.home)
    store, records, tree = Store(Context(), run.home / "store"), Records(run.home, ()), run.folder / "tree"
    tree.mkdir()
    for number in range(count):
        name, version = f"p{number // 10}", str(number % 10)
        (tree / "data").write_text(str(number))
        address = store.add_tree(scan_tree(tree, name, version, placeholder(name, BUILT_LENGTH), ()), tree)
        records.add(Record(1, hash_value(number), address, name, version, this_platform()))
    run.spec("p0", '[files]\ndata = "new"')
    run.lockpkg("install", "p0", label="`install` of one more")
    run.lockpkg("verify", label="`verify`")
    assert f"{count} packages" in run.lockpkg("gc", "--older-than", "0", label="`gc` of all")


def files(run, count):
    thousand = "mkdir $n; seq ${n}000 ${n}999 | split -dl1 -a3 - $n/"
    script = f'cd "$PREFIX"; for n in $(seq {count // 1000}); do {thousand}; done'
    run.spec("many", f"[build]\ntoolchain = 'host'\nscript = '{script}'")
    run.lockpkg("install", "many", label="`install` with a build")
    run.call("cp", "-r", run.lockpkg("path", "many").strip(), "copy", label="`cp -r`, for comparison")
    run.through_a_cache()
    run.lockpkg("remove", "many")
    run.lockpkg("gc", "--older-than", "0", label="`gc`")


PARTS = {
    packages: (100, "packages in a lock"),
    entries: (1000, "entries in a store"),
    files: (50_000, "files in a package"),
}


def main(work, chosen):
    print("| Size | Command | Time, s | CPU time, s | Memory, MB |\n|---|---|---|---|---|")
    for part, (usual, unit) in PARTS.items():
        if chosen and part.__name__ not in chosen:
            continue
        figures = []
        for count in (usual, usual * 10):
            part(run := Run(work / f"{part.__name__}{count}"), count)
            figures.append(run.figures)
        size = f"{usual:,} → {usual * 10:,} {unit}"
        for label in figures[0]:
            cells = [
                f"{few:.{digits}f} → {many:.{digits}f} ({many / few:.1f}x)"
                for few, many, digits in zip(figures[0][label], figures[1][label], (2, 2, 0), strict=True)
            ]
            print(f"| {size} | {label} | {' | '.join(cells)} |", flush=True)
            size = ""
    # Only now, since ext4 is slow to create files just after a mass deletion.
    remove_tree(work)


if __name__ == "__main__":
    main(Path(tempfile.mkdtemp(dir=sys.argv[1])).absolute(), sys.argv[2:])
