"""Dependencies that are hard links into a store which other projects share."""

import os

import pytest

from toolcall_command_executor import Command, Executor

LAYOUTS = [
    "node_modules/.pnpm/a@1/node_modules/a/index.js",
    "apps/web/node_modules/@scope/a/index.js",
    ".venv/lib/python3.11/site-packages/a/__init__.py",
]


@pytest.fixture
def install(project, tmp_path):
    """Link a new file of the store into the project, and return the store's."""
    (project / ".venv").mkdir()
    (project / ".venv/pyvenv.cfg").write_text("home = /usr/bin\n")

    def install(name):
        stored = tmp_path / f"store-{len(os.listdir(tmp_path))}"
        stored.write_text("original\n")
        stored.chmod(0o751)
        (project / name).parent.mkdir(parents=True)
        os.link(stored, project / name)
        return stored

    return install


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_write_stays_in_the_project_also_after_a_later_install(confined, project, install, name):
    for path in (name, name.replace("/a/", "/b/").replace("a@1", "b@1")):
        stored = install(path)
        assert confined.run(Command(["sh", "-c", f"echo changed >> {path}"])).ok
        assert (project / path).read_text() == "original\nchanged\n"
        assert stored.read_text() == "original\n"
        confined.run(Command(["true"]))


@pytest.mark.usefixtures("sandbox")
def test_a_copy_keeps_its_mode_and_time_and_other_links_are_left_alone(project, install):
    stored, own = install(LAYOUTS[0]), install("docs/linked.txt")
    with Executor(project) as executor:
        executor.run(Command(["true"], read_only=True))
        assert stored.samefile(project / LAYOUTS[0])
        executor.run(Command(["true"]))
    before, after = stored.stat(), (project / LAYOUTS[0]).stat()
    assert (after.st_nlink, after.st_mode, after.st_mtime_ns) == (
        1,
        before.st_mode,
        before.st_mtime_ns,
    )
    assert own.samefile(project / "docs/linked.txt")


@pytest.mark.usefixtures("sandbox")
def test_neither_a_new_cache_nor_a_new_executor_walks_the_packages_again(
    project, install, monkeypatch
):
    install(LAYOUTS[0])
    with Executor(project) as executor:
        for _ in range(2):
            executor.run(Command(["true"]))
    (project / "node_modules/.vite").mkdir()
    monkeypatch.setattr(os, "fwalk", lambda **_: pytest.fail("The packages were walked."))
    with Executor(project) as executor:
        assert executor.run(Command(["true"])).ok
