"""Installing the conda packages of `llvm-bin` into an empty store, beside pixi and micromamba.

    python benchmarks/conda_install.py WORK

It needs what cache_install.py does, and can share its folder WORK.
"""

import argparse
import statistics
from itertools import cycle, islice, permutations
from pathlib import Path

from cache_data import LOCKPKG, Dataset, nginx
from cache_install import Contender, peers

from lockpkg.base.files import remove_tree, write_atomically


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    (work / "www").mkdir(parents=True, exist_ok=True)
    data, state = Dataset(work, "llvm-bin"), work / "state"
    with nginx(work) as port:
        others = [each for each in peers(data, port) if each.name != "Nix"]
        remove_tree(data.www / "conda-forge")
        (data.www / "conda-forge").symlink_to("channel")
        mirror = f"http://127.0.0.1:{port}/{data.name}"
        write_atomically(work / "lockpkg/settings.toml", f'conda-mirror = "{mirror}"'.encode())
        places = {"LOCKPKG_HOME": "", "XDG_DATA_HOME": str(state), "XDG_CONFIG_HOME": str(work)}
        contenders = [Contender("lockpkg", [LOCKPKG, "install", "--locked"], data.project, state, **places), *others]
        # A run's time depends on what the runs before it left the disk to do.
        for order in islice(cycle(permutations(contenders)), arguments.rounds):
            for contender in order:
                contender.run(work)
    remove_tree(state)
    print(f"{data.describe()}. Median of {arguments.rounds}.\n\n| Tool | Time | Range |\n|---|---|---|")
    for each in contenders:
        spread = f"{min(each.seconds):.2f} to {max(each.seconds):.2f} s"
        print(f"| {each.name} | {statistics.median(each.seconds):.2f} s | {spread} |")


if __name__ == "__main__":
    main()
