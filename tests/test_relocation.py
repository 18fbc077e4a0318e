"""Paths that a build wrote into its output lead to the store, wherever that is."""

import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpkg.base.early_hashes import EarlyHashes
from lockpkg.base.errors import LockpkgError
from lockpkg.store.listing import Reference
from lockpkg.store.placeholders import BUILT_LENGTH, MARKER, PREBUILT_LENGTH, placeholder
from lockpkg.store.relocate import Relocation
from lockpkg.store.scan import scan_tree

OWN = placeholder("own", BUILT_LENGTH)
REFERENCE = Reference("other", "1", "0" * 64, placeholder("other", PREBUILT_LENGTH))
PLACEHOLDERS = [OWN, REFERENCE.placeholder]
DEAD = placeholder("build-only", BUILT_LENGTH).encode()
FILLER = st.binary(max_size=40) | st.sampled_from([b"/lockpkg/", b"_qZk_", b"\0", b"/", DEAD])
PREFIX = st.text("abc/ é.-", min_size=1, max_size=90).map("/".__add__)
# A real interpreter of our own: it prints the rest of the script that names it.
INTERPRETER = r"""
    mkdir "$PREFIX/libexec"
    cat > show.c <<'END'
    #include <stdio.h>
    int main(int count, char **words) {
        char line[2000];
        FILE *script = fopen(words[count - 1], "r");
        for (fgets(line, 2000, script); fgets(line, 2000, script);) printf("%s %s", words[1], line);
    }
    END
    cc show.c -o "$PREFIX/libexec/show"
"""


def scanned(folder, data):
    (Path(folder) / "file").write_bytes(data)
    return scan_tree(Path(folder), "own", "1", OWN, [REFERENCE]).files[0]


@given(st.lists(st.binary(max_size=40) | st.just(OWN.encode()), max_size=3), st.integers(1, 9), st.binary(max_size=1))
def test_a_file_that_was_hashed_while_it_was_written_is_listed_like_any_other(parts, size, added_later):
    data, early = b"".join(parts), EarlyHashes(MARKER)
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/file", "wb", buffering=0) as file:
        pieces = (memoryview(bytes(each)) for each in itertools.batched(data, size, strict=False))
        file.writelines(early.watch(file.fileno(), pieces))
        assert bool(early.found) == (MARKER not in data)
        file.write(added_later)
        assert scan_tree(Path(folder), "own", "1", OWN, [], early=early).files == (scanned(folder, data + added_later),)


@given(st.lists(FILLER | st.sampled_from([0, 1])), st.tuples(PREFIX, PREFIX))
def test_relocation_changes_the_mentions_and_nothing_else(parts, prefixes):
    def joined(paths):
        return b"".join(part if isinstance(part, bytes) else paths[part] for part in [b" ", *parts, 0])

    original, real = joined([each.encode() for each in PLACEHOLDERS]), [each.encode() for each in prefixes]
    with tempfile.TemporaryDirectory() as folder:
        file, path = scanned(folder, original), Path(folder, "file")
        assert file.binary == (b"\0" in original)
        assert Relocation(PLACEHOLDERS, prefixes).rewrite_text(original, file) == joined(real)
        Relocation(PLACEHOLDERS, prefixes).patch_binary(str(path), file)
        assert path.read_bytes() == joined([real[0].rjust(BUILT_LENGTH, b"/"), real[1].rjust(PREBUILT_LENGTH, b"/")])
        Relocation(PLACEHOLDERS, PLACEHOLDERS).patch_binary(str(path), file)
        assert path.read_bytes() == original


@given(st.integers(0, BUILT_LENGTH - 32), st.integers(32, BUILT_LENGTH - 1))
def test_any_32_bytes_of_a_placeholder_are_noticed(start, length):
    with tempfile.TemporaryDirectory() as folder, pytest.raises(LockpkgError, match="a piece of a prefix"):
        scanned(folder, b"\0" + OWN[start : start + length].encode() + b"\0")


@pytest.mark.parametrize("script", ['fold -w 70 <<< "$PREFIX" > "$PREFIX/bad"', 'ln -s "${PREFIX%/*}" "$PREFIX/bad"'])
def test_a_piece_of_a_placeholder_fails_the_build_and_names_the_file(project, script):
    project.spec("cut", script)
    assert "bad holds a piece of a prefix" in project.fail("install", "cut")


def test_text_and_links_are_relocated_and_a_build_only_mention_stays_dead(project):
    project.spec("base")
    project.spec("tool")
    script = """
        cd "$PREFIX"; mkdir sub
        printf '%s\\n' "$PREFIX" "$DEP_BASE" "$DEP_TOOL" > paths
        ln -s "$PREFIX/paths" sub/own; ln -s "$DEP_BASE/version" sub/absolute; ln -sr "$DEP_BASE/version" sub/relative
    """
    project.spec("top", script, '[dependencies]\nbase = "*"\n[build-dependencies]\ntool = "*"')
    project.run("install", "top")
    top, base = project.path("top"), project.path("base")
    assert (top / "paths").read_text().split() == [str(top), str(base), placeholder("tool", BUILT_LENGTH)]
    links = {link.name: os.readlink(link) for link in (top / "sub").iterdir()}
    assert links == {"own": "../paths"} | dict.fromkeys(["absolute", "relative"], f"../../{base.name}/version")


@pytest.mark.parametrize("home", ["h", "a b", "long" * 25, "long " * 20 + "h"], ids=["short", "space", "long", "both"])
def test_scripts_run_in_checks_in_later_builds_and_without_activation(new_project, scratch, home):
    project = new_project(home=scratch / home)
    project.spec("show", INTERPRETER)
    script = """
        mkdir "$PREFIX/bin"
        printf '#!%s --flag\\nhello\\n' "$DEP_SHOW/libexec/show" > "$PREFIX/bin/script"
        chmod +x "$PREFIX/bin/script"
    """
    project.spec("script", script, '[dependencies]\nshow = "*"\n[check]\nscript = "script | grep -e \'--flag hello\'"')
    project.spec("top", 'script > "$PREFIX/said"', '[dependencies]\nscript = "*"')
    project.run("install", "top")
    assert (project.path("top") / "said").read_text() == "--flag hello\n"
    assert project.output(project.path("script") / "bin/script") == "--flag hello\n"


def test_a_python_script_keeps_its_docstring_under_a_path_with_a_space(pinned_project):
    script = """
        mkdir "$PREFIX/bin"
        printf '%s\\n' "#!$DEP_PYTHON/bin/python3" '"the docstring"' 'from __future__ import annotations' \\
            'import sys; print(__doc__, sys.argv[1:])' > "$PREFIX/bin/script"
        chmod +x "$PREFIX/bin/script"
    """
    pinned_project.spec("script", script, '[dependencies]\npython = "*"\n[check]\nscript = "script"')
    pinned_project.run("install", "script")
    assert pinned_project.output("script", "a b") == "the docstring ['a b']\n"


def test_a_second_package_of_one_name_gets_its_own_placeholder(project):
    project.spec("base", 'echo "$OPT_KIND" > "$PREFIX/kind"', '[options]\nkind = "plain"')
    tool = 'mkdir "$PREFIX/bin"; echo "cat $DEP_BASE/kind" > "$PREFIX/bin/tool"; chmod +x "$PREFIX/bin/tool"'
    project.spec("tool", tool, '[dependencies]\nbase = { options = { kind = "special" } }')
    project.spec("middle", 'echo "$DEP_BASE" > "$PREFIX/base"', '[dependencies]\nbase = "*"')
    script = '{ tool; cat "$(cat "$DEP_MIDDLE/base")/kind" "$DEP_MIDDLE/base"; } > "$PREFIX/said"'
    project.spec("top", script, '[dependencies]\nmiddle = "*"\n[build-dependencies]\ntool = "*"')
    project.run("install", "top")
    assert (project.path("top") / "said").read_text().split() == ["special", "plain", str(project.path("base"))]


def test_a_store_path_that_scripts_would_read_as_code_is_refused(new_project, scratch):
    project = new_project(home=scratch / "$(date)")
    project.spec("text", 'echo "$PREFIX" > "$PREFIX/path"')
    assert "LOCKPKG_HOME" in project.fail("install", "text")
    assert project.entries() == []
