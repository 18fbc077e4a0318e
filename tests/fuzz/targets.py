"""One function for each parser of ours. It may refuse its input with a LockpkgError, and must not fail otherwise."""

import io
import json
import os
import re
import struct
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import zstandard

from lockpkg.base.context import Context
from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.base.formats import decode_versioned
from lockpkg.base.hashing import hash_bytes
from lockpkg.base.settings import parse_settings
from lockpkg.cache.format import Pack
from lockpkg.cache.selection import select_blocks
from lockpkg.cache.signing import SecretKey
from lockpkg.cache.trust import PublicKey, Trust
from lockpkg.install.project import Project
from lockpkg.lock import codec
from lockpkg.lock.compare import differences
from lockpkg.lock.keys import Keys
from lockpkg.lock.model import EMPTY_LOCK
from lockpkg.sources.extract import extract, extract_conda
from lockpkg.sources.git_tree import submodule_url
from lockpkg.spec.editing import Editor
from lockpkg.spec.manifest import parse_manifest
from lockpkg.store.listing import parse_listing
from lockpkg.store.placeholders import BUILT_LENGTH, PREBUILT_LENGTH, find_placeholders, placeholder
from lockpkg.store.relocate import Relocation, overwrite

CHECKOUT = Path(__file__).resolve().parents[2]
OWN = placeholder("own", PREBUILT_LENGTH)
KEY = "team:" + "A" * 43 + "="


def manifest(data):
    file = Path("/project/lockpkg.toml")
    before = parse_manifest(data, file)
    Trust.of(before, file, parse_settings(None, file), file)
    editor = Editor(data, file)
    editor.set_package("default", "added", {"version": "1"}, {"mode": "x"})
    after = parse_manifest(editor.result(), file)
    assert after.packages == before.packages | {"added": after.packages["added"]}
    assert (after.environments, after.caches) == (before.environments, before.caches)


def spec(data):
    """All the way to a lock, which must come back from its file as it was."""
    context = Context(offline=True)
    context.inputs |= {"/project/lockpkg.toml": b'[packages]\napp = "*"', "/project/specs/app.toml": data}
    # Fetching is no parser's work.
    if not re.search(rb"git|url|path|conda|pypi|patches", data) and b'"host"' in data:
        _round_trip(Project(context, Path("/project/lockpkg.toml")).resolve())


def lock(data):
    file = Path("lock.toml")
    for side in codec.conflict_sides(data):
        codec.parse_lock(side, file, whole=False)
    parsed = codec.parse_lock(data, file)
    differences(EMPTY_LOCK, parsed)
    graph = parsed.graph("linux-64")
    Keys(graph, graph, "linux-64", lambda pin: "")
    _round_trip(parsed)


def _round_trip(parsed):
    written = codec.format_lock(parsed)
    again = codec.parse_lock(written, Path("lock.toml"))
    assert codec.format_lock(again) == written
    assert again.graph("linux-64") == parsed.graph("linux-64")


def settings(data):
    parse_settings(data, Path("/home/settings.toml")).mirrored("https://example.org/a")


def keys_urls_and_conflicts(data):
    text = data[1:].decode(errors="replace")
    if data[:1] == b"c":
        for side in codec.conflict_sides(data):
            assert set(side.split(b"\n")) <= {b"", *data.split(b"\n")}
    elif data[:1] == b"p":
        assert PublicKey.parse(str(key := PublicKey.parse(text, "key")), "key") == key
    elif data[:1] == b"k":
        with tempfile.NamedTemporaryFile() as file:
            file.write(data[1:])
            file.flush()
            SecretKey.load(Path(file.name))
    else:
        url = submodule_url("https://example.org/team/repository.git", text)
        assert ":" in url and not url.startswith(("/", "file://", "./", "../"))


def listing_and_pack(data):
    first, _, second = data.partition(b"\n")
    listing = parse_listing(first, "the listing")
    for path in (*listing.folders, *listing.links, *(file.path for file in listing.files)):
        assert os.path.normpath(f"/tree/{path}") == f"/tree/{path}"
        assert os.path.dirname(path) in ("", *listing.folders)
    relocation = Relocation(listing.placeholders, ["/store/a b"] * len(listing.placeholders))
    for file in [each for each in listing.files if each.mentions and each.size < 10_000]:
        assert all(offset + len(text) <= file.size for offset, text in relocation.binary_patches(file))
        relocation.rewrite_text(b"#!".ljust(file.size), file)
    pack, wanted = decode_versioned(second, Pack, 1, "the pack"), {file.hash for file in listing.files if file.size}
    with suppress(ValueError):
        chosen = select_blocks(listing, wanted, pack, [pack], bool)
        assert wanted <= {listing.files[index].hash for block, _ in chosen for index in block.files}


def archive(data):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "archive")).write_bytes(_with_checksums(data))
        (tree := Path(folder, "a/b/tree")).mkdir(parents=True)
        try:
            with suppress(LockpkgError):
                extract_conda(file, tree.with_name("package"), "the package", EarlyHashes(b"marker"))
            extract(file, tree, "the archive")
        finally:
            around = [*os.listdir(folder), *os.listdir(f"{folder}/a"), *os.listdir(tree.parent)]
            assert sorted(around) == ["a", "archive", "b", "package", "tree"]


def _with_checksums(data):
    """Or else nearly every change to a tar header would end at its checksum."""
    blocks = [data[start : start + 512] for start in range(0, len(data), 512)]
    return b"".join(
        block[:148] + b"%06o\0 " % (sum(block[:148] + block[156:]) + 256) + block[156:]
        if block[257:262] == b"ustar"
        else block
        for block in blocks
    )


def placeholders(data):
    data = data.replace(b"\1", OWN.encode()).replace(b"\2", placeholder("other", BUILT_LENGTH).encode())
    found = list(find_placeholders(data))
    assert all(data[offset : offset + len(text)] == text for offset, text in found)
    assert sum(text == OWN.encode() for _, text in found) == data.count(OWN.encode())


def macho(data):
    """Patching and patching back gives the same file, whatever its load commands and signature claim."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(data := data.ljust(4096, b"\0") + b"original")
        file.flush()
        for text in (b"replaced", b"original"):
            overwrite(file.name, [(len(data) - 8, text)])
        assert Path(file.name).read_bytes() == data


def _examples(*pages):
    texts = [(CHECKOUT / "docs" / f"{page}.md").read_text() for page in pages]
    return [each.encode() for text in texts for each in re.findall(r"(?s)```toml\n(.*?)```", text)]


def _archives():
    members = {"top/file": tarfile.REGTYPE, "top/" + "long" * 30: tarfile.DIRTYPE}
    members |= {"top/link": tarfile.SYMTYPE, "top/twin": tarfile.LNKTYPE}
    for kind in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=kind) as tar:
            for name, member in members.items():
                info = tarfile.TarInfo(name)
                info.type, info.linkname, info.size = member, "top/file", 4 * (member == tarfile.REGTYPE)
                tar.addfile(info, io.BytesIO(b"data"))
        yield buffer.getvalue()[:4608]
    yield (packed := zstandard.compress(buffer.getvalue()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("top/a/file", "data")
        zipped.writestr("top/b/", "")
        zipped.writestr("pkg-a.tar.zst", packed, zipfile.ZIP_STORED)
    yield buffer.getvalue()


def _listing():
    files = [["a/f", 300, hash_bytes(b"f"), True, [[2, 0]], False], ["g", 9, hash_bytes(b"g"), False]]
    listing = {"format": 1, "name": "own", "version": "1", "placeholder": OWN, "references": []}
    listing |= {"folders": ["a"], "links": {"a/l": "f"}, "files": files}
    parts = [(300, 0, 0), (4, 1, 0), (5, 1, 4)]
    blocks = [{"blob": [hash_bytes(b""), 9, size], "files": [file], "offset": at} for size, file, at in parts]
    return f"{json.dumps(listing)}\n{json.dumps({'format': 1, 'blocks': blocks})}".encode()


def _macho(page):
    """A header, LC_CODE_SIGNATURE, and a code directory that has the hash of `page` for the page that is patched."""
    import hashlib

    head = struct.pack("<8I4I", 0xFEEDFACF, 0x0100000C, 0, 2, 1, 16, 0, 0, 0x1D, 16, 48, 200)
    directory = struct.pack(">I12xI12xIBBxB", 0xFADE0C02, 40, 4104, 32, 2, 12) + bytes(32)
    return head + struct.pack(">5I", 0xFADE0CC0, 200, 1, 0, 20) + directory + hashlib.sha256(page).digest()


SPEC = b"""[package]
name = "app"
version = "1.2"
[options]
mode = { default = "a", choices = ["a", "b"] }
parts = ["x"]
fast = true
[build]
toolchain = "host"
script = "true"
[build.cmake]
define = { A = "{{ options.mode }}", B = true }
[files]
"share/{{ version }}" = "{{ prefix }}"
[env]
APP = "{{ prefix }}/{{ options.parts }}"
[cost]
cpu-minutes = 1.5
[[overlay]]
when = { version = ">=1,<2", platform = "linux-*", options = { fast = true } }
env.FAST = "1"
"""
# Each target, and inputs that it accepts.
TARGETS = {
    manifest: lambda: [each.read_bytes() for each in CHECKOUT.glob("examples/*/lockpkg.toml")] + _examples("manifest"),
    spec: lambda: [SPEC],
    lock: lambda: [_examples("lock")[1], (CHECKOUT / "examples/mlir-dialect/lock.toml").read_bytes()],
    settings: lambda: _examples("settings")[:1],
    keys_urls_and_conflicts: lambda: [
        *(b"p" + KEY.encode(), b"klockpkg-secret-key:1:" + KEY.encode(), b"u../a.git"),
        b"c\n<<<<<<< ours\n1\n||||||| base\n2\n=======\n3\n>>>>>>> theirs\n",
    ],
    listing_and_pack: lambda: [_listing()],
    archive: lambda: list(_archives()),
    placeholders: lambda: [b"#!\1/bin/sh \2 " + OWN.encode()[:-1] + OWN.encode()],
    macho: lambda: [_macho(b"original"), _macho(b"replaced")],
}
