"""Archive sources, `source add`, and all that the extractor refuses."""

import functools
import hashlib
import http.server
import io
import os
import stat
import tarfile
import threading
import zipfile

import pytest
import zstandard
from support import write

from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.sources import expansion
from lockpkg.sources.extract import extract, extract_conda


@pytest.fixture
def project(new_project):
    """Without the downloads that other tests share."""
    project = new_project()
    (project.home / "sources" / "archives").unlink()
    return project


@pytest.fixture
def web(scratch):
    (scratch / "web").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=scratch / "web")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def member(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(data)


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=target)


def tar(*members, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for info, content in members:
            archive.addfile(info, content)
    return buffer.getvalue()


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data, mode in members:
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            archive.writestr(info, data)
    return buffer.getvalue()


def unpacked(folder, data):
    (folder / "archive").write_bytes(data)
    (folder / "out" / "tree").mkdir(parents=True)
    extract(folder / "archive", folder / "out" / "tree", "the archive")
    return folder / "out" / "tree"


def release(compression=""):
    members = member("tool-1/configure", b"#!/bin/sh\n", mode=0o4755), member("tool-1/src/a.c", b"a\r\n", mtime=99)
    return tar(*members, link("tool-1/b.c", "src/a.c"), compression=compression)


def use(project, url, data, more=""):
    source = f'[source]\nurl = "{url}"\nsha256 = "{hashlib.sha256(data).hexdigest()}"\n{more}'
    project.spec("tool", 'cp -R "$SRC/." "$PREFIX"; stat -c %Y "$SRC"/* | sort -u > "$PREFIX/times"', source)


FORMATS = {
    **{f"tar {each}": release(each) for each in ("", "gz", "bz2", "xz")},
    "tar zst": zstandard.compress(release()),
    "zip": zipped(
        ("tool-1/configure", "#!/bin/sh\n", 0o100755),
        ("tool-1/src/a.c", "a\r\n", 0),
        ("tool-1/b.c", "src/a.c", 0o120777),
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_unpacks_without_its_top_folder(tmp_path, name):
    tree = unpacked(tmp_path, FORMATS[name])
    assert (tree / "src/a.c").read_bytes() == b"a\r\n" and os.readlink(tree / "b.c") == "src/a.c"
    assert (tree / "configure").stat().st_mode & (stat.S_IXUSR | stat.S_ISUID) == stat.S_IXUSR
    assert not (tree / "src/a.c").stat().st_mode & stat.S_IXUSR


def test_several_top_entries_stay_and_a_tar_may_start_like_a_zip(tmp_path):
    tree = unpacked(tmp_path, tar(member("PKG-INFO", b"1"), link("./src/copy", "PKG-INFO", tarfile.LNKTYPE)))
    assert (tree / "PKG-INFO").read_bytes() == (tree / "src/copy").read_bytes() == b"1"


REFUSED = {
    "climbs": (tar(member("a/../../../escaped")), "outside the tree"),
    "absolute": (tar(member("/nonexistent/escaped")), "outside the tree"),
    "zip climbs": (zipped(("../../escaped", "", 0)), "outside the tree"),
    "through a link": (tar(link("a", "../.."), member("a/escaped")), "clashes"),
    "link through a link": (tar(link("a", "../.."), link("a/escaped", "b")), "clashes"),
    "twice": (tar(member("a", b"1"), member("./a", b"2")), "clashes"),
    "file as folder": (tar(member("a"), member("a/b")), "clashes"),
    "hard link outside": (tar(link("a", "../../../archive", tarfile.LNKTYPE)), "outside the tree"),
    "hard link to a link": (tar(link("a", "../../../archive"), link("b", "a", tarfile.LNKTYPE)), "no earlier file"),
    "link to nothing": (tar(link("a", "")), "without a target"),
    "device": (tar(member("a", type=tarfile.CHRTYPE)), "a device"),
    "zip pipe": (zipped(("a", "", stat.S_IFIFO)), "a pipe"),
    "too deep": (tar(member("a/" * 1500 + "b")), "too long or too deep"),
    "long name": (tar(member("a" * 300)), "too long or too deep"),
    "cut off": (tar(member("a", os.urandom(90_000)), compression="gz")[:50_000], "cannot unpack"),
    "web page": (b"<html>Sign in</html>", "cannot unpack"),
    "no members": (tar(), "holds no files"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_one_bad_member_fails_the_archive_and_leaves_nothing(tmp_path, name):
    data, cause = REFUSED[name]
    with pytest.raises(LockpkgError, match=f"the archive: .*{cause}"):
        unpacked(tmp_path, data)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["archive", "out", "tree"]


@pytest.mark.parametrize(("limit", "value"), [("ALWAYS_ALLOWED_BYTES", 1000), ("MAX_MEMBERS", 1)])
def test_expansion_is_bounded(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(expansion, limit, value)
    with pytest.raises(LockpkgError, match="expands past"):
        unpacked(tmp_path, tar(member("a"), member("b", bytes(1_000_000)), compression="xz"))


def test_a_download_is_built_with_one_time_for_all_files(project, web, scratch):
    (scratch / "web/tool.tar.gz").write_bytes(data := release("gz"))
    use(project, f"{web}/tool.tar.gz", data)
    project.run("install", "tool")
    assert (project.path("tool") / "src/a.c").exists()
    assert (project.path("tool") / "times").read_text() == "315532800\n"


def test_a_wrong_hash_names_both_and_keeps_nothing(project, web, scratch):
    (scratch / "web/tool.tar").write_bytes(b"swapped")
    use(project, f"{web}/tool.tar", release())
    message = project.fail("install", "tool")
    assert hashlib.sha256(b"swapped").hexdigest() in message and hashlib.sha256(release()).hexdigest() in message
    assert not list(project.home.glob("sources/archives/*"))


def test_source_add_meets_a_pin_without_the_network(project, web):
    use(project, f"{web}/gone.tar", data := release())
    message = project.fail("install", "tool")
    assert "404" in message and "lockpkg source add FILE" in message
    assert "lockpkg source add FILE" in project.fail("install", "tool", "--offline")

    (project.folder / "any name").write_bytes(data)
    assert project.json("source", "add", "any name") == [
        {"file": "any name", "sha256": hashlib.sha256(data).hexdigest()}
    ]
    project.run("install", "tool", "--offline")
    assert "No such file" in project.fail("source", "add", "missing")
    assert "is a folder" in project.run("source", "add", "specs", code=2).stderr


def test_a_damaged_copy_is_fetched_again_through_a_mirror(project, web, scratch):
    (scratch / "web/tool.tar").write_bytes(data := release())
    write(project.home / "sources/archives" / hashlib.sha256(data).hexdigest(), "damaged")
    mirror = web.replace("//", "//me:secret@")
    write(project.home / "settings.toml", f'[mirrors]\n"https://upstream.invalid/releases" = "{mirror}"')
    use(project, "https://upstream.invalid/releases/tool.tar", data)
    project.run("install", "tool")
    assert "secret" not in (project.folder / "lock.toml").read_text()


def test_a_manifest_s_own_archive_gives_its_version(project):
    use(project, "unused.tar", b"", "version-from = { file = 'src/VERSION', pattern = '(.+)' }")
    data = tar(member("fork/src/VERSION", b"2.5\n"), member("fork/vendored/src/VERSION", b"9\n"))
    (project.folder / "fork.tar").write_bytes(data)
    sha256 = hashlib.sha256(data).hexdigest().upper()
    project.write("lockpkg.toml", f'[packages]\ntool = {{ url = "fork.tar", sha256 = "{sha256}" }}')
    project.run("install")
    assert project.path("tool").name.endswith("-tool-2.5") and (project.path("tool") / "vendored").is_dir()


def test_a_conda_package_is_its_two_archives_and_the_later_of_two_files_wins(scratch):
    with zipfile.ZipFile(scratch / "x.conda", "w") as archive:
        archive.writestr("metadata.json", "{}")
        first = tar(member("lib/a", b"a"), member("info/b", b"old"), link("c", "info/b"))
        archive.writestr("pkg-x.tar.zst", zstandard.compress(first))
        archive.writestr("info-x.tar.zst", zstandard.compress(tar(member("info/b", b"b"), link("c", "lib/a"))))
    extract_conda(scratch / "x.conda", root := scratch / "x", "x", EarlyHashes(b"marker"))
    texts = {str(file.relative_to(root)): file.read_text() for file in root.rglob("?")}
    assert texts == {"lib/a": "a", "info/b": "b", "c": "a"}
