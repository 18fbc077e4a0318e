"""The lock's bytes, what moves a key, and what a failure leaves behind."""

import shutil
import subprocess

import pytest
from support import CHECKOUT, Project, Repository, write

PATCH = "--- a/n\n+++ b/n\n@@ -1 +1 @@\n-0\n+{}\n"


@pytest.fixture
def stack(project):
    """`app` runs with `lib`, whose output shows its option and its patch. `other` stands alone."""
    project.write("src/n", "0\n")
    project.write("specs/n.patch", PATCH.format(1))
    more = '[source]\npath = "../src"\npatches = ["n.patch"]\n[options]\nmode = { default = "fast", help = "speed" }'
    project.spec("lib", 'echo "$OPT_MODE" | cat - "$SRC/n" > "$PREFIX/made"', more)
    project.spec("app", 'cp "$DEP_LIB/made" "$PREFIX"', '[dependencies]\nlib = "*"')
    project.spec("other")
    project.write("lockpkg.toml", '[packages]\napp = "*"\nother = "*"\n')
    return project


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def files_of(project):
    return [(project.folder / name).read_bytes() for name in ("lockpkg.toml", "lock.toml")]


@pytest.mark.parametrize(
    "lock", [CHECKOUT / "lock.toml", *sorted(CHECKOUT.glob("examples/*/lock.toml"))], ids=lambda lock: lock.parent.name
)
def test_the_committed_locks_are_current(lock, scratch, bare_variables):
    Project(lock.parent, scratch, bare_variables).run("lock", "--check", "--offline")


def test_two_configurations_live_side_by_side(stack):
    stack.run("install")
    assert stack.built("install", "-e", "debug", "app", "other", "-o", "lib.mode=debug") == ["lib", "app"]
    assert (stack.path("app") / "made").read_text() == "fast\n1\n"
    assert (stack.path("app", "-e", "debug") / "made").read_text() == "debug\n1\n"
    assert sorted(stack.lock()["package"]) == ["app", "app@debug", "lib", "lib@debug", "other"]
    assert stack.built("install") == []


def test_locking_gives_the_same_bytes_anywhere_and_in_any_order(stack, new_project):
    twin = new_project("else where/deeper")
    shutil.copytree(stack.folder, twin.folder, dirs_exist_ok=True)
    stack.run("lock", variables={"PYTHONHASHSEED": "1"})
    twin.write("lockpkg.toml", '[packages]\nother = "*"\n')
    twin.run("lock")
    twin.write("lockpkg.toml", '[packages]\nother = "*"\napp = {}\n')
    for seed, command in enumerate(("lock", "update"), 2):
        twin.run(command, cwd=twin.folder / "src", variables={"PYTHONHASHSEED": str(seed)})
        assert files_of(twin)[1] == files_of(stack)[1]


def test_only_what_can_change_a_build_rebuilds(stack):
    assert sorted(stack.built("install")) == ["app", "lib", "other"]
    lib = stack.folder / "specs/lib.toml"
    edit(lib, "[build]", 'description = "New words"  # And a comment.\n[build]')
    edit(lib, '"speed"', '"other words"')
    write(stack.home / "settings.toml", "jobs = 1")
    assert stack.built("install", "--locked") == []
    edit(lib, "[source]", '[cost]\ncpu-minutes = 1\n[check]\nsuite = "false"\n[source]')
    assert stack.built("install") == []

    edit(lib, '"fast"', '"small"')
    assert stack.built("install") == ["lib", "app"]
    stack.write("specs/n.patch", PATCH.format(2))
    assert stack.built("install") == ["lib", "app"]
    edit(stack.folder / "specs/app.toml", "[dependencies]", '[dependencies]\nother = "*"')
    assert stack.built("install") == ["app"]


def test_a_changed_catalogue_waits_for_update(project, scratch):
    release = scratch / "release"
    shutil.copytree(CHECKOUT / "lockpkg", release / "lockpkg")
    catalogue = Project(release, project.home, {})
    project.variables["PYTHONPATH"] = str(release)
    catalogue.spec("tool")
    catalogue.spec("other")
    project.run("install", "tool")
    before = files_of(project)

    catalogue.write("specs/tool.toml", "not even TOML")
    project.run("lock", "--check")
    catalogue.spec("tool", version="2.0")
    project.write("lockpkg.toml", before[0].decode() + "# An edit, so that nothing is prepared.\n")
    assert project.built("install") == [] and files_of(project)[1] == before[1]
    assert project.built("install", "other") == ["other"]
    assert "version 1.0 -> 2.0" in project.run("update").stdout
    assert project.built("install") == ["tool"]


def test_a_stale_lock_fails_and_says_what_differs(stack):
    assert "does not exist" in stack.fail("install", "--locked")
    stack.run("lock")
    stack.write("lockpkg.toml", '[packages]\napp = "*"\nlib = { options = { mode = "debug" } }')
    before = files_of(stack)
    for command in (["install", "--locked"], ["lock", "--check"]):
        message = stack.fail(*command)
        assert "option mode: fast -> debug" in message and "- other 1.0" in message
    assert files_of(stack) == before and stack.entries() == []


@pytest.mark.parametrize(
    ("script", "check"),
    [("echo it broke; false", ""), ('touch "$PREFIX/made"', '[check]\nscript = "echo it broke; false"')],
    ids=["build", "check"],
)
def test_a_failure_keeps_both_files_and_the_finished_dependencies(stack, script, check):
    stack.write("lockpkg.toml", '[packages]\nother = "*"\n')
    stack.run("install")
    stack.spec("app", script, f'[dependencies]\nlib = "*"\n{check}')
    before = files_of(stack)
    assert "lockpkg log app" in stack.fail("install", "app")
    assert files_of(stack) == before
    assert sorted(entry.split("-")[1] for entry in stack.entries()) == ["lib", "other"]
    assert "it broke" in stack.run("log").stdout and "it broke" in stack.json("log", "app")["text"]
    stack.run("run", "--", "true")

    stack.spec("app", more='[dependencies]\nlib = "*"')
    assert stack.built("install", "app") == ["app"]


def test_a_first_install_that_fails_leaves_no_files_but_a_log(project):
    project.spec("app", "echo it broke; false")
    project.fail("install", "app")
    assert [path.name for path in project.folder.iterdir()] == ["specs"]
    assert "it broke" in project.run("log", "app").stdout


def test_a_crlf_checkout_changes_no_key_and_no_file(stack):
    stack.run("install")
    for file in (*stack.folder.glob("*.toml"), *stack.folder.glob("specs/*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    before = files_of(stack)
    assert stack.built("install", "--locked") == []
    stack.run("lock")
    assert files_of(stack) == before


def on_two_branches(project, ours, theirs):
    """Make each change on a branch of its own, and merge them. Returns whether git could."""
    checkout = Repository(project.folder)

    def commit(change):
        change()
        project.run("lock")
        checkout.git("add", ".")
        checkout.commit({})

    commit(lambda: None)
    checkout.git("checkout", "-b", "theirs")
    commit(theirs)
    checkout.git("checkout", "main")
    commit(ours)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    merge = subprocess.run(
        ["git", *identity, "merge", "--no-edit", "theirs"], cwd=project.folder, env=project.variables
    )
    return merge.returncode == 0


def test_unrelated_changes_merge_in_git(stack):
    specs = stack.folder / "specs"
    assert on_two_branches(
        stack, lambda: edit(specs / "lib.toml", "fast", "small"), lambda: edit(specs / "other.toml", "1.0", "2.0")
    )
    stack.run("lock", "--check")


def test_lock_mends_a_conflict_and_keeps_the_pins_of_both_sides(stack, new_repository):
    upstream = new_repository("upstream")
    pinned = upstream.commit({"n": "1"})
    for name in ("new-a", "new-b"):
        stack.spec(name, more=f'[source]\ngit = "{upstream.folder}"\nrev = "main"')
    manifest = stack.folder / "lockpkg.toml"
    assert not on_two_branches(
        stack,
        lambda: edit(manifest, "app =", 'new-a = "*"\napp ='),
        lambda: edit(manifest, 'r = "*"', 'r = "*"\nnew-b = "*"'),
    )
    upstream.commit({"n": "2"})
    assert "run `lockpkg lock`" in stack.fail("install")
    stack.run("lock")
    assert [stack.locked(name)["source"]["commit"] for name in ("new-a", "new-b")] == [pinned, pinned]
    stack.run("lock", "--check")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[package.lib.linux-64]", "[package.empty]\n[package.lib.linux-64]", "`package.empty`: expected"),
        ("version = 1\n", "version = 2\n", "format version 2, but this lockpkg reads up to 1"),
        ("builder = 1", "builder = 99", "needs builder version 99"),
        ('node = "lib"', 'node = "gone"', "'gone' is needed but not locked"),
        ('node = "lib"', 'node = "app"', "depends on itself"),
        ('name = "lib"', 'name = "../lib"', "is not allowed here"),
        ("[package.app", "[package..app", "restore it from version control"),
    ],
)
def test_a_damaged_or_newer_lock_is_refused(stack, old, new, cause):
    stack.run("lock")
    edit(stack.folder / "lock.toml", old, new)
    assert cause in stack.fail("install")
