"""Input that tries to leave its place, or to use up the machine. test_archives.py has more for the extractor."""

import bz2
import hashlib
import io
import json
import os
import resource
import struct
import tarfile
import zipfile
import zlib

import pytest
import zstandard
from packages import data_spec
from support import Repository, write

from lockpkg.base.context import Context
from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.progress import Transfer
from lockpkg.sources import conda, wheels
from lockpkg.sources.archives import add_archive

GIB = 1 << 30
PREFIX = "/prefix" * 30
KEY = "team:" + "A" * 43 + "="


def within_limits():
    """Past one of these the command dies, or says that it is out of memory."""
    for limit, most in ((resource.RLIMIT_AS, 10**9), (resource.RLIMIT_CPU, 10), (resource.RLIMIT_FSIZE, 300 << 20)):
        resource.setrlimit(limit, (most, most))


def refusal(project, *arguments):
    return project.fail(*arguments, preexec_fn=within_limits)


def header(name, size, kind=tarfile.REGTYPE, **pax):
    info = tarfile.TarInfo(name)
    info.size, info.type, info.pax_headers = size, kind, {key.replace("_", "."): text for key, text in pax.items()}
    return info.tobuf(tarfile.PAX_FORMAT)


def zeros_after(head):
    return zstandard.compress(head) + zstandard.compress(bytes(16 << 20)) * 512


def zip_of_zeros(name, method, stated):
    """2 GiB, in a member that says it has `stated` bytes."""
    if method == zipfile.ZIP_DEFLATED:
        packer = zlib.compressobj(wbits=-15)
        data = (packer.compress(bytes(4 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 512
    else:
        data = bz2.compress(bytes(4 << 20)) * 512
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
        archive.infolist()[0].compress_type, archive.infolist()[0].file_size = method, stated
    return buffer.getvalue()[:8] + struct.pack("<H", method) + buffer.getvalue()[10:]


def zip_listing_one_member_twice():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", "data")
        archive.infolist().append(archive.infolist()[0])
    return buffer.getvalue()


BOMBS = {
    "one file": (lambda: zeros_after(header("a", 8 * GIB)), "expands past"),
    "a header": (lambda: zeros_after(header("a", 7 * GIB, tarfile.GNUTYPE_LONGNAME)), "header is over"),
    "a hole": (lambda: header("a", 0, GNU_sparse_map="0,0", GNU_sparse_size=str(99 * GIB)) + bytes(1024), "expands"),
    "folders": (lambda: zstandard.compress(b"".join(header(f"{n}/" * 199 + "a", 0) for n in range(400))), "expands"),
    "a negative size": (lambda: header("a", 0, size_="-512").replace(b"size.=-512", b"size=-0512"), "cannot unpack"),
    "a bad second header": (lambda: header("a", 0) + b"x" + header("b", 0)[1:] + bytes(1024), "bad checksum"),
    "zip": (lambda: zip_of_zeros("a", zipfile.ZIP_DEFLATED, 2 * GIB - 1), "expands past"),
    "zip that lies": (lambda: zip_of_zeros("a", zipfile.ZIP_DEFLATED, 10), "Bad CRC"),
    "zip that overlaps": (zip_listing_one_member_twice, "members overlap"),
    "zip with bzip2": (lambda: zip_of_zeros("a", zipfile.ZIP_BZIP2, 10), "another method"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_an_archive_bomb_is_refused(project, name):
    (project.home / "sources/archives").unlink()
    (file := project.folder / "bomb").write_bytes(BOMBS[name][0]())
    project.spec("tool", more=f'[source]\nurl = "{file}"\nsha256 = "{hashlib.sha256(file.read_bytes()).hexdigest()}"')
    assert BOMBS[name][1] in refusal(project, "install", "tool")
    assert project.entries() == []


@pytest.mark.parametrize(
    ("method", "cause"), [(zipfile.ZIP_DEFLATED, "larger than it should be"), (zipfile.ZIP_BZIP2, "another method")]
)
def test_a_bundle_bomb_is_refused(project, method, cause):
    (project.folder / "bundle").write_bytes(zip_of_zeros("cache.json", method, 2 * GIB - 1))
    project.spec("tool")
    project.write("lockpkg.toml", f'[packages]\ntool = "*"\n[[caches]]\nurl = "bundle"\nkeys = ["{KEY}"]')
    assert cause in refusal(project, "install", "--no-build")


def raw_tree(repository, *members):
    """A tree that git's own commands would not make. A member is a mode, a name and an object's id."""
    data = b"".join(f"{mode} {name}\0".encode() + bytes.fromhex(target) for mode, name, target in members)
    (repository.folder / "object").write_bytes(data)
    return repository.git("hash-object", "-w", "--literally", "-t", "tree", "object")


def use_tree(project, repository, tree):
    repository.git("update-ref", "refs/heads/main", repository.git("commit-tree", "-m", "tree", tree))
    project.spec("tool", 'cp -R "$SRC/." "$PREFIX"', f'[source]\ngit = "{repository.folder}"\nrev = "main"')


def blob(repository, text):
    return repository.git("hash-object", "-w", write(repository.folder / "object", text))


def test_a_git_tree_of_a_billion_files_is_refused(project, new_repository):
    repository = new_repository("bomb")
    mode, target = "100644", blob(repository, "lol")
    for _ in range(9):
        mode, target = "40000", raw_tree(repository, *((mode, number, target) for number in range(10)))
    use_tree(project, repository, target)
    for _ in range(2):
        assert "expands past" in refusal(project, "install", "tool")


@pytest.mark.parametrize("name", ["..", ".git", "../../../../escaped", "link"])
def test_a_git_tree_stays_in_its_folder(project, new_repository, scratch, name):
    repository = new_repository("hostile")
    (scratch / "outside").mkdir()
    inner = raw_tree(repository, ("100644", "escaped", blob(repository, "data")))
    members = [("120000", "link", blob(repository, str(scratch / "outside"))), ("40000", name, inner)]
    use_tree(project, repository, raw_tree(repository, *members))
    for command in (("install", "tool"), ("path", "tool", "--source")):
        project.run(*command, code=None)
        assert all("link" in each.parts for each in scratch.rglob("escaped")) and not os.listdir(scratch / "outside")
    assert name == "link" or project.entries() == []


def test_a_tracked_folder_that_became_a_link_is_not_followed(project, scratch):
    Repository(project.folder / "tool").commit({"inner/file": "tracked"})
    (project.folder / "tool/inner").rename(scratch / "outside")
    (project.folder / "tool/inner").symlink_to(scratch / "outside")
    project.spec("tool", 'find "$SRC" -mindepth 1 -printf "%y %P" > "$PREFIX/seen"', '[source]\npath = "../tool"')
    project.run("install", "tool")
    assert (project.path("tool") / "seen").read_text() == "l inner"


def test_names_that_differ_only_in_case_are_both_kept(project, new_repository):
    repository = new_repository("sysroot")
    members = [("100644", name, blob(repository, name)) for name in ("xt_MARK.h", "xt_mark.h")]
    use_tree(project, repository, raw_tree(repository, *members))
    project.run("install", "tool")
    assert [each.read_text() for each in sorted(project.path("tool").iterdir())] == ["xt_MARK.h", "xt_mark.h"]


def test_a_spec_reads_and_writes_nothing_outside(project, scratch):
    secret = write(scratch / "outside/secret", "--- a/x\n+++ b/x\nhunter2")
    write(project.folder / "tool/file", "")
    (project.folder / "link.patch").symlink_to(secret)
    project.write(".env", "PASSWORD=hunter2")
    for patch, cause in ((secret, "outside"), ("../link.patch", "outside"), ("../.env", "not a unified diff")):
        project.spec("tool", more=f'[source]\npath = "../tool"\npatches = ["{patch}"]')
        assert cause in project.fail("install", "tool") and not (project.folder / "lock.toml").exists()
    data_spec(project, "tool", more=f'[links]\nout = "{secret.parent}"\n"out/escaped" = "x"')
    assert "leaves the prefix" in project.fail("install", "tool") and os.listdir(secret.parent) == ["secret"]


@pytest.mark.parametrize(
    "command", ["install ../x", "install -e ../x lib", "run -e .. true", "path ../x", "show ../x", "log ../x"]
)
def test_a_name_is_never_a_path(project, command):
    data_spec(project, "lib")
    project.write("x.toml", '[package]\nname = "x"\nversion = "1"')
    project.write("lockpkg.toml", "[packages]")
    result = project.run(*command.split(), code=None)
    assert result.returncode in (1, 2) and ".." in result.stderr and not list(project.home.rglob("x"))


OVERSIZED = {
    "large": (lambda file: file.write_bytes(b"#" * (33 << 20)), "limit of 32 MiB"),
    "huge": (lambda file: os.truncate(write(file, ""), 99 * GIB), "limit of 512 MiB"),
    "nested": (lambda file: file.write_text("a = " + "[" * 100_000), "nested too deeply"),
    "dotted": (lambda file: file.write_text("a." * 100_000 + "a = 1"), "nested too deeply"),
    "conflicts": (lambda file: file.write_text("\n<<<<<<< a\n|||||||\n=======" * 100_000), ""),
    "endless": (lambda file: file.symlink_to("/dev/zero"), "not a regular file"),
    "pipe": (os.mkfifo, "not a regular file"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_a_file_past_a_limit_is_refused(project, name):
    project.write("lockpkg.toml", "[packages]")
    OVERSIZED[name][0](project.folder / "lock.toml")
    message = refusal(project, "lock")
    assert OVERSIZED[name][1] in message and "lock.toml" in message


@pytest.mark.parametrize(("length", "code"), [(100, 0), (101, 1)])
def test_a_chain_of_packages_has_a_limit(project, length, code):
    for number in range(length):
        data_spec(project, f"p{number}", more=f'[dependencies]\np{number - 1} = "*"' * bool(number))
    shown = project.run("install", f"p{length - 1}", code=code).stderr
    assert ("a chain of more than 100" in shown) == bool(code)


@pytest.fixture
def context(scratch, monkeypatch):
    monkeypatch.setenv("LOCKPKG_HOME", str(scratch / "home"))
    (scratch / "outside/python3.9").mkdir(parents=True)
    write(scratch / "outside/python3.9/os.py", "mine")
    yield Context(offline=True)
    assert sorted(each.name for each in (scratch / "outside").rglob("*")) == ["os.py", "python3.9"]
    assert not [each for each in scratch.rglob("escaped*") if "tree" not in each.relative_to(scratch).parts]


def conda_package(context, scratch, name, links, listed, files=(), **fields):
    """It holds `links` and `files`, and says that it holds the files `listed`. Each path gets the `fields`."""
    paths = [{"_path": path, "path_type": "softlink"} | fields for path in links if path not in listed]
    paths += [{"_path": path, "path_type": "hardlink"} | fields for path in listed]
    index = {"name": name, "version": "1", "build": "0", "build_number": 0}
    about = {"info/index.json": index, "info/paths.json": {"paths": paths, "paths_version": 1}}
    with tarfile.open(file := scratch / f"{name}.tar.bz2", "w:bz2", compresslevel=1) as tar:
        for path, target in links.items():
            (link := tarfile.TarInfo(path)).type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for path, data in [*files, *((path, json.dumps(value).encode()) for path, value in about.items())]:
            (info := tarfile.TarInfo(path)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return {f"conda-forge/linux-64/{name}-1-0.tar.bz2": add_archive(context, file)}


def unpack_conda(context, scratch, pins):
    target = conda.Target("linux-64", PREFIX, scratch / "tree", scratch / "cache")
    conda.unpack(context, pins, target, Transfer(context.reporter, "", 0), EarlyHashes(b"marker"))


@pytest.mark.parametrize(
    ("links", "listed"),
    [
        ({}, ["../x-1-0/info/index.json"]),
        ({}, ["OUTSIDE/python3.9/os.py"]),
        ({"lib": "OUTSIDE"}, ["lib/python3.9/os.py"]),
        ({"os.py": "OUTSIDE/python3.9/os.py"}, ["os.py"]),
        ({"lib": "OUTSIDE"}, []),
        ({"lib": "../outside"}, []),
        ({"a/up": "..", "lib": "a/up/../outside"}, []),
    ],
)
def test_a_conda_package_stays_in_its_folder(context, scratch, links, listed):
    links, listed = json.loads(json.dumps([links, listed]).replace("OUTSIDE", f"{scratch}/outside"))
    with pytest.raises(LockpkgError, match="outside the tree"):
        unpack_conda(context, scratch, conda_package(context, scratch, "x", links, listed))


@pytest.mark.parametrize("bomb", ["one file", "folders"])
def test_a_bomb_in_a_conda_package_is_refused(context, scratch, bomb):
    with zipfile.ZipFile(file := scratch / "x.conda", "w") as archive:
        archive.writestr("pkg-x-1-0.tar.zst", BOMBS[bomb][0]())
    with pytest.raises(LockpkgError, match=r"x-1-0\.conda: cannot unpack: it expands past"):
        unpack_conda(context, scratch, {"conda-forge/linux-64/x-1-0.conda": add_archive(context, file)})


@pytest.mark.parametrize("fields", [{"prefix_placeholder": "/old", "file_mode": "text"}, {"no_link": True}])
def test_no_file_is_copied_through_a_link_that_leaves_a_conda_package(context, scratch, fields):
    pins = conda_package(context, scratch, "x", {"os.py": f"{scratch}/outside/python3.9/os.py"}, [], **fields)
    with pytest.raises(LockpkgError, match="outside the tree"):
        unpack_conda(context, scratch, pins)


@pytest.mark.parametrize(
    ("copies", "fields"),
    [
        (1, {"prefix_placeholder": "x", "file_mode": "text"}),
        (1, {"prefix_placeholder": "", "file_mode": "text"}),
        (200, {"prefix_placeholder": "/old" * 64, "file_mode": "binary"}),
        (200, {"no_link": True}),
    ],
)
def test_a_conda_package_cannot_grow_without_limit_as_it_is_linked(context, scratch, copies, fields):
    links = {f"copy{number}": "file" for number in range(1, copies)}
    pins = conda_package(context, scratch, "x", links, ["file", *links], [("file", b"x" * (2 << 20))], **fields)
    with pytest.raises(LockpkgError, match=r"x-1-0\.tar\.bz2: it expands past"):
        unpack_conda(context, scratch, pins)
    assert not (scratch / "tree").exists()


def test_a_conda_package_may_grow_within_the_limit(context, scratch):
    fields = {"prefix_placeholder": "/old", "file_mode": "text"}
    unpack_conda(context, scratch, conda_package(context, scratch, "x", {}, ["a"], [("a", b"/old\n" * 999)], **fields))
    assert (scratch / "tree/a").read_text() == f"{PREFIX}\n" * 999


@pytest.mark.parametrize(
    ("path", "program"),
    [("../../escaped", "x"), ("x-1.data/data/../../../../escaped", "x"), ("x.py", "../../../escaped")],
)
def test_a_wheel_stays_in_its_folder(context, scratch, path, program):
    files = {
        path: "",
        "x-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: x\nVersion: 1\n",
        "x-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "x-1.dist-info/entry_points.txt": f"[console_scripts]\n{program} = x:main\n",
    }
    with zipfile.ZipFile(file := scratch / "x.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.writestr("x-1.dist-info/RECORD", "".join(f"{name},,\n" for name in files))
    try:
        wheels.unpack(
            context, {"x-1-py3-none-any.whl": add_archive(context, file)}, "linux-64", "3.12", scratch / "tree"
        )
    except LockpkgError as error:
        assert "escaped" in error.message
