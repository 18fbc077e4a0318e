"""A small and a large project for `commands.py`, each with its twin for pixi and for Nix."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import tomli
import tomli_w
from cache_data import call
from uv import find_uv_bin

from lockpkg.base.platforms import this_platform
from lockpkg.sources.conda import package_name, split_file

CHECKOUT = Path(__file__).resolve().parents[1]
# Without the activation scripts of the `gxx` package, which would slow pixi down.
PIXI_PACKAGES = {"python": "3.12.*", "cmake": "3.31.*", "ninja": "*", f"gxx_impl_{this_platform()}": "12.*"}
TOOL = """
[package]
name = "tool"
version = "1"
[source]
git = "../../upstream"
rev = "main"
[build]
toolchain = "host"
script = 'cp "$SRC/number" "$PREFIX"'
[env]
TOOL = "{{ prefix }}"
[check]
suite = "true"
"""
# A gigabyte in 2,000 files that no other package shares. As in LLVM, a few of them have most of the bytes.
FILLER = """
[package]
name = "NAME"
version = "1"
[build]
toolchain = "host"
script = '''
head -c 40M /dev/urandom > large && head -c 20k large > small
for file in $(seq 2000); do
    { echo "NAME $file"; if [ "$file" -le 23 ]; then cat large; else cat small; fi; } > "$PREFIX/$file"
done
'''
"""


def install_from_wheel(venv):
    """Returns the folder that has `lockpkg`."""
    uv = [find_uv_bin(), "--quiet", "--system-certs"]
    call(*uv, "venv", "--allow-existing", f"--python={sys.executable}", venv)
    call(*uv, "pip", "install", f"--python={venv}", "--compile-bytecode", "--reinstall-package=lockpkg", CHECKOUT)
    return venv / "bin"


class Workbench:
    """Setting up is slow and its result does not vary, so `folder` keeps it between runs."""

    def __init__(self, folder, gigabytes):
        """With `gigabytes`, the project has the whole catalogue, and its store is filled to that size."""
        self.folder, self.project = folder, folder / "project"
        nix = folder / "nix"
        self.variables = {
            "LOCKPKG_HOME": str(folder / "home"),
            "PIXI_CACHE_DIR": str(folder.parent / "pixi-cache"),
            "NIX_REMOTE": f"local?store={nix}/store&state={nix}/state&log={nix}/log",
            "NIX_CONFIG": "experimental-features = nix-command\nbuild-users-group =",
            "SHELL": "/bin/bash",
        }
        if not (folder / "saved").exists():
            self._make_upstream()
            self._install(gigabytes)
            self._install_for_pixi(whole_catalogue=bool(gigabytes))
            (folder / "saved").mkdir()
            for name in ("lockpkg.toml", "lock.toml", "pixi.toml", "pixi.lock"):
                shutil.copyfile(self.project / name, folder / "saved" / name)
        self.variables["PUBLIC"] = (folder / "key.public").read_text()

    def run(self, script):
        return call("bash", "-euc", script, cwd=self.project, **self.variables)

    def restore(self):
        """Take back a command's changes to the project."""
        changed = [
            file
            for file in (self.folder / "saved").iterdir()
            if file.read_bytes() != (self.project / file.name).read_bytes()
        ]
        for file in changed:
            shutil.copyfile(file, self.project / file.name)
        for tool in {"pixi" if file.stem == "pixi" else "lockpkg" for file in changed}:
            self.run(f"{tool} install")

    def _make_upstream(self):
        (self.project / "specs").mkdir(parents=True, exist_ok=True)
        (self.project / "specs/tool.toml").write_text(TOOL)
        self.run(
            """
            rm -rf ../upstream ../key && git init -b main ../upstream && cd ../upstream
            for number in 1 2 3 4; do
                echo $number > number && git add . && git -c user.name=b -c user.email=b@example.org commit -m $number
                git tag v$number
            done
            lockpkg key generate bench --out ../key | tr -d '\\n' > ../key.public
            """
        )

    def _install(self, gigabytes):
        manifest = {"platforms": [this_platform()], "environments": {}}
        if gigabytes:
            manifest = tomli.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["lockpkg"]
            del manifest["store"]
        manifest["packages"] = {"python": "3.12", "toolchain": "*"}
        manifest["environments"]["little"] = {"packages": {"libpng": "*", "tool": "*"}}
        (self.project / "lockpkg.toml").write_text(tomli_w.dumps(manifest))
        self.run("lockpkg install -e little && lockpkg install")
        if gigabytes:
            self.run("lockpkg install -e mlir-19_1_7")
            fillers = [f"filler-{number}" for number in range(gigabytes - int(self.store_size() / 1e9))]
            for name in fillers:
                (self.project / f"specs/{name}.toml").write_text(FILLER.replace("NAME", name))
            self.run(f"lockpkg install -e fillers {' '.join(fillers)} && lockpkg install")

    def store_size(self):
        return int(self.run('du -sb "$LOCKPKG_HOME/store"').split()[0])

    def _install_for_pixi(self, *, whole_catalogue):
        """The large twin has an environment for each of the lock's sets of conda packages."""
        features = {}
        for node_id, nodes in tomli.loads((self.project / "lock.toml").read_text())["package"].items():
            node = nodes.get(this_platform(), {})
            if whole_catalogue and (asked := node.get("requires", {}).get("conda")):
                versions = dict(split_file(file)[:2] for file in node["source"]["conda"])
                wanted = {name: f"=={versions[name]}" for name in map(package_name, asked)}
                features[re.sub(r"[^a-z0-9]", "-", node_id)] = {"dependencies": wanted}
        workspace = {
            "workspace": {"channels": ["conda-forge"], "platforms": [this_platform()]},
            "dependencies": PIXI_PACKAGES,
            "feature": features,
            "environments": {name: {"features": [name], "no-default-feature": True} for name in features},
        }
        (self.project / "pixi.toml").write_text(tomli_w.dumps(workspace))
        self.run("pixi install")

    def register_with_nix(self):
        """Hard links, so that Nix reads the very same files from the same page cache."""
        (store := self.folder / "nix/store").mkdir(parents=True, exist_ok=True)
        for entry in (self.folder / "home/store").glob("[!.]*"):
            # Nix's base 32 has no `e`.
            path = store / (entry.name[:32].replace("e", "z") + entry.name[32:])
            if not os.path.exists(path):
                call("cp", "-al", entry, path)
                self.run(f"printf '%s\\n\\n0\\n' {shlex.quote(str(path))} | nix-store --register-validity")
