"""`bisect`, on a package that installs one file of its source."""

import json
import shutil

import pytest
from programs import from_git

IS_GOOD = ("--", "sh", "-c", 'grep -q good "$STATE"')


@pytest.fixture
def history(project, new_repository):
    """Makes one commit for each state, and a project whose only listed package depends on that repository's."""
    upstream = new_repository("lib")

    def make(*states):
        commits = [upstream.commit({"state": f"{state} {number}"}) for number, state in enumerate(states)]
        project.spec("lib", 'grep -v broken "$SRC/state" > "$PREFIX/state"', from_git(upstream))
        top = '[dependencies]\nlib = "*"\n[env]\nSTATE = "{{ prefix }}/state"'
        project.spec("top", 'cp "$DEP_LIB/state" "$PREFIX"', top)
        project.write("lockpkg.toml", '[packages]\ntop = "*"')
        return commits

    return make


def bisect(project, commits, *more, command=IS_GOOD, code=0):
    return project.run("bisect", "lib", "--good", commits[0], "--bad", commits[-1], *more, *command, code=code)


def test_it_finds_the_fault_in_few_builds_and_leaves_the_project_alone(project, history):
    commits = history(*["good"] * 11, *["bad"] * 6)
    project.run("install")
    files = {name: (project.folder / name).read_bytes() for name in ("lockpkg.toml", "lock.toml")}
    result = project.run("bisect", "lib", "--good", commits[0][:10], "--bad", "main", *IS_GOOD)
    assert result.stdout.splitlines()[-1] == commits[11]
    assert result.stderr.count("Building lib") == 4
    assert files == {name: (project.folder / name).read_bytes() for name in files}
    assert project.output("sh", "-c", 'cat "$STATE"') == "bad 16\n"
    assert "Building" not in bisect(project, commits).stderr


def test_commits_that_do_not_build_are_skipped(project, history):
    commits = history("good", "good", "broken", "broken", "good", "bad", "bad")
    result = json.loads(bisect(project, commits, "--json").stdout)
    assert result["commit"] == commits[5] and "skipped" in result["tried"].values()


def test_where_a_skipped_commit_may_be_the_fault_all_suspects_are_named(project, history):
    commits = history("good", "good", "broken", "bad")
    progress, _, suspects = bisect(project, commits, code=1).stderr.partition("is any of:")
    assert "--must-build" in progress.partition("is skipped")[0]
    assert [commit in suspects for commit in commits] == [False, False, True, True]
    assert bisect(project, commits, "--must-build").stdout.splitlines()[-1] == commits[2]


def test_commits_that_a_cache_has_come_first(project, history, new_project, scratch):
    commits = history(*["good"] * 7, "bad", "bad")
    publisher = new_project()
    shutil.copytree(project.folder, publisher.folder, dirs_exist_ok=True)
    public = publisher.run("key", "generate", "ci", "--out", scratch / "key").stdout.strip()
    for commit in commits[6:8]:
        publisher.write("lockpkg.toml", f'[packages]\ntop = "*"\nlib = {{ rev = "{commit}" }}')
        publisher.run("install")
        publisher.run("push", scratch / "cache", "--key", scratch / "key", "--allow-impure")
    project.run("cache", "add", scratch / "cache", "--key", public)
    result = bisect(project, commits)
    assert result.stdout.splitlines()[-1] == commits[7] and "Building" not in result.stderr


def test_a_wrong_command_or_range_blames_no_commit(project, history):
    commits = history("good", "good", "bad")
    assert "but it was given as --good" in bisect(project, commits, command=("--", "false"), code=1).stderr
    assert "but it was given as --bad" in bisect(project, commits, command=("--", "true"), code=1).stderr
    assert "cannot run missing" in bisect(project, commits, command=("--", "missing"), code=1).stderr
    assert "is not an ancestor" in bisect(project, commits[::-1], code=1).stderr
    assert "needs a command" in bisect(project, commits, command=(), code=2).stderr


def test_a_cmake_build_folder_follows_from_commit_to_commit(pinned_project, new_repository, own_name):
    project, upstream = pinned_project, new_repository("lib")
    commits = [upstream.commit({"LibConfig.cmake": f"set(LEVEL {level})"}) for level in range(5)]
    script = 'install -D -t "$PREFIX/lib/cmake/Lib" "$SRC/LibConfig.cmake"'
    project.spec(own_name, script, f'{from_git(upstream)}[env]\nLib_DIR = "{{{{ prefix }}}}/lib/cmake/Lib"')
    lists = "project(p NONE)\nfind_package(Lib REQUIRED)\nadd_custom_target(check test ${LEVEL} -lt 3)"
    project.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.23)\n{lists}")
    project.run("install", own_name, "toolchain")
    command = ("sh", "-c", "cmake -GNinja -Bbuild && ninja -Cbuild check")
    result = project.run("bisect", own_name, "--good", commits[0], "--bad", commits[-1], "--", *command)
    assert result.stdout.splitlines()[-1] == commits[3]
