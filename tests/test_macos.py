"""The macOS code, as far as it runs on Linux: real osx-arm64 packages are relocated and edited, never run."""

import hashlib
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
import tomli
from support import CHECKOUT, write

from lockpkg.base.context import Context
from lockpkg.base.errors import LockpkgError
from lockpkg.base.hashing import hash_file
from lockpkg.build.budget import Share
from lockpkg.build.builder import Builder, Order, Tools
from lockpkg.build.launcher import Aids
from lockpkg.build.macho import MachO
from lockpkg.build.run_paths import RunPaths
from lockpkg.build.sandbox import Job, Seatbelt, System
from lockpkg.install.project import Project
from lockpkg.lock.model import Recipe
from lockpkg.sources import conda
from lockpkg.store.listing import Reference, entry_name
from lockpkg.store.placeholders import BUILT_LENGTH, placeholder

OWN = placeholder("own", BUILT_LENGTH)


def wrong_pages(file):
    """The true hash for each slot of the signature that holds another, found without lockpkg's code."""
    data = Path(file).read_bytes()
    start = data.rindex(b"\xfa\xde\x0c\xc0")
    directory = data.index(b"\xfa\xde\x0c\x02", start)
    hashes, _, _, count, limit, size, kind, _, shift = struct.unpack_from(">5I4B", data, directory + 16)
    assert (limit, count, size, kind) == (start, -(-limit >> shift), 32, 2)
    pages = [data[number << shift : min((number + 1) << shift, limit)] for number in range(count)]
    true = {directory + hashes + number * size: hashlib.sha256(page).digest() for number, page in enumerate(pages)}
    return {slot: digest for slot, digest in true.items() if data[slot : slot + size] != digest}


@pytest.fixture
def install_for_macos(project, monkeypatch):
    monkeypatch.setenv("LOCKPKG_HOME", str(project.home))
    unpack = conda.unpack

    def unpack_and_sign(context, files, target, *more):
        """For macOS, rattler runs Apple's codesign on the files that it writes a prefix into. This stands in."""
        unpack(context, files, target._replace(platform="linux-64"), *more)
        for file in [each for each in target.tree.glob("*/*") if each.is_file() and not each.is_symlink()]:
            data = bytearray(file.read_bytes())
            for slot, digest in wrong_pages(file).items() if data.startswith(b"\xcf\xfa\xed\xfe") else ():
                assert target.prefix.encode() in data
                data[slot : slot + 32] = digest
                file.write_bytes(data)

    monkeypatch.setattr(conda, "unpack", unpack_and_sign)

    def install(name):
        project.write(
            f"specs/{name}.toml", f'[package]\nname = "{name}"\nversion = "1"\n[source]\nconda = ["{name}"]\n'
        )
        manifest = project.write("lockpkg.toml", f'platforms = ["osx-arm64"]\n[packages]\n{name} = "*"\n')
        project.run("lock")
        opened = Project(Context(), manifest)
        builder = Builder(opened.context, opened.store, opened.trees, opened.root, "osx-arm64", Tools(None, str), {})
        node = opened.saved_lock.graph("osx-arm64")[name]
        address = builder.make(Order(node, {}, Path(os.devnull), Share(node.cost, 1), Aids())).address
        return opened.store, entry_name(address, name, "1"), address

    return install


def test_relocated_programs_keep_a_true_signature_and_can_be_patched_back(install_for_macos, scratch):
    store, entry, _ = install_for_macos("ncurses")
    relocated = [file for file in store.listing(entry).files if file.binary and file.path.endswith(".dylib")]
    assert relocated
    for file in relocated:
        path = store.folder / entry / file.path
        assert os.fsencode(store.folder / entry) in path.read_bytes()
        assert not wrong_pages(path)
        assert hash_file(store.portable_path(entry, file, str(scratch / "spare"))) == file.hash
    (scratch / "spare").write_bytes(path.read_bytes().replace(b"/store/", b"/STORE/", 1))
    assert len(wrong_pages(scratch / "spare")) == 1


def test_run_paths_become_relative_to_the_loader(install_for_macos, scratch):
    store, entry, address = install_for_macos("readline")
    listing, tree = store.listing(entry), scratch / "tree"
    (tree / "lib/deep").mkdir(parents=True)
    library = Path(shutil.copyfile(store.folder / entry / "lib/libreadline.dylib", tree / "lib/deep/libreadline.dylib"))
    before = MachO().read(library)
    assert any(each.startswith("@rpath/") for each in before.needed)
    with pytest.raises(LockpkgError, match=r"lib/deep/libreadline.dylib needs lib.*dylib"):
        RunPaths(MachO(), tree, OWN, {}, Recipe(""), "own").rewrite()
    references = {Reference("readline", "1", address, listing.placeholder): listing}
    RunPaths(MachO(), tree, OWN, references, Recipe(""), "own").rewrite()
    after = MachO().read(library)
    assert after.run_path == [f"@loader_path/../../../{entry}/lib", "@loader_path"]
    assert after.needed == before.needed
    assert not wrong_pages(library)
    with pytest.raises(ValueError, match="headerpad"):
        MachO().write(library, ["x" * 100_000], [])


def test_sandbox_exec_gets_paths_as_parameters_and_never_in_its_rules(scratch):
    odd = scratch / 'a") (allow default'
    command = Seatbelt(scratch).command(Job(["true"], {}, "/build", {"/build/ccache": odd}, {}, System("", "")))
    rules = command[command.index("-p") + 1]
    assert f"WRITABLE_0={odd}" in command and str(scratch) not in rules
    assert rules.index("(deny network* file-write*)") < rules.index('(param "WRITABLE_0")')


def test_the_compiler_wrapper_adds_run_paths_only_when_it_links(scratch):
    """With a stand-in for clang that prints its arguments."""
    overlays = tomli.loads((CHECKOUT / "specs/toolchain.toml").read_text())["overlay"]
    text = next(each for each in overlays if each["when"]["platform"] == "osx-*")["files"]["libexec/compile"]
    wrapper = write(
        scratch / "compile", text.replace("{{ deps.gcc }}", str(scratch)).replace("{{ deps.gcc-runtime }}", "/r")
    )
    write(scratch / "bin/clang", "#!/bin/sh\nprintf '%s|' \"$@\"\n").chmod(0o755)

    def arguments(*words):
        variables = {"SDKROOT": "/sdk", "LOCKPKG_LIBRARY_PATH": "/a b/lib:/*"}
        return subprocess.check_output(["/bin/sh", wrapper, "clang", *words], env=variables, text=True)

    assert (
        "a.o|-Xlinker|-rpath|-Xlinker|/r/lib|-Xlinker|-rpath|-Xlinker|/a b/lib|-Xlinker|-rpath|-Xlinker|/*|"
        in arguments("a.o")
    )
    assert "-rpath" not in arguments("a.c", "-c", "-o", "a.o") + arguments("-v")
