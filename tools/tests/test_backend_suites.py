"""The frameworks' own test suites, run against our back ends in a real sandbox."""

import shutil
import sys
import uuid

import anyio
import pytest
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from testing.canary import processes_with, require_sandbox
from testing.cli import wait_until
from toolcall_integration_middleware import deepagents, pydantic_ai
from toolcall_spi import Toolbox

# Both suites move files of up to 10 MiB, far over the default limit for one call.
LARGE = {"max_file_size_bytes": 11 * 1024 * 1024}


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
@pytest.mark.needs("python")
class TestDeepagents(SandboxIntegrationTests):
    root = None

    @property
    def sandbox_root_dir(self):
        return str(self.root)

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        require_sandbox()
        cls.root = tmp_path_factory.mktemp("project").resolve()
        with Toolbox.for_project(cls.root, {"file_read": LARGE, "file_write": LARGE}) as box:
            yield deepagents.backend(box)


class TestPydanticAI(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def box(cls, tmp_path_factory):
        require_sandbox()
        # Replacing bytes that are not text is an overwrite, which is off by default.
        config = {"file_read": LARGE, "file_write": LARGE | {"allow_overwrite": True}}
        with Toolbox.for_project(tmp_path_factory.mktemp("project"), config) as box:
            yield box

    @pytest.fixture
    def backend(self, box):
        return pydantic_ai.backend(box)

    @pytest.fixture
    def fresh_backend(self, box):
        return lambda: pydantic_ai.backend(box)

    @pytest.fixture
    def other_box(self, tmp_path):
        (tmp_path / "project").mkdir()
        with Toolbox.for_project(tmp_path / "project") as box:
            yield box

    @pytest.fixture
    def destructive_backend(self, other_box):
        return lambda: pydantic_ai.backend(other_box)

    @pytest.fixture
    def attach_backend(self, box, other_box):
        boxes = {str(each.root.resolve()): each for each in (box, other_box)}
        return lambda ref: pydantic_ai.backend(boxes[ref.id])

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            shutil.rmtree(await backend.working_dir())

        return destroy

    @pytest.fixture(autouse=True)
    def brief_waits(self, request, monkeypatch):
        """Three cases wait up to a minute for a process that has been stopped. Shorten that."""
        waits = {
            "background_child": ("move_on_after", 30),
            "detached_process": ("fail_after", 60),
            "cancellation_stops": ("fail_after", 60),
        }
        for case, (name, long) in waits.items():
            if case in request.node.name:
                monkeypatch.setattr(anyio, name, _shortened(getattr(anyio, name), long))

    @pytest.mark.xfail(
        raises=TimeoutError, strict=True, reason="Every call ends with nothing left running."
    )
    async def test_a_backend_attached_by_ref_reaches_a_detached_process(
        self, backend, attach_backend
    ):
        await super().test_a_backend_attached_by_ref_reaches_a_detached_process(
            backend, attach_backend, has_real_posix_shell=True
        )

    @pytest.mark.xfail(
        sys.platform == "linux",
        raises=TimeoutError,
        reason="Each command has its own process ids, so `kill -0` finds the command that asks.",
    )
    async def test_cancellation_stops_foreground_work(self, backend):
        await super().test_cancellation_stops_foreground_work(backend, has_real_posix_shell=True)

    async def test_permission_denied_uses_builtin_error(self, backend, monkeypatch):
        """The case's clean-up deletes an unreadable file, which undo could not bring back."""
        remove = backend.remove

        async def unlock_and_remove(path):
            await backend.run(["chmod", "-R", "u+rw", path])
            await remove(path)

        monkeypatch.setattr(backend, "remove", unlock_and_remove)
        await super().test_permission_denied_uses_builtin_error(
            backend, has_real_posix_shell=True, filesystem_honors_shell_permissions=True
        )

    async def test_a_cancelled_command_is_gone_as_the_host_sees_it(self, backend):
        """What the case of cancellation checks, asked from outside the sandbox."""
        marker = f"{await backend.working_dir()}/{uuid.uuid4().hex}"
        async with anyio.create_task_group() as group:
            group.start_soon(backend.run, ["sh", "-c", ': > "$0"; sleep 3600; :', marker])
            while not await backend.exists(marker):
                await anyio.sleep(0.02)
            assert processes_with(marker)
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(wait_until, lambda: not processes_with(marker))


def _shortened(scope, long):
    return lambda seconds, **options: scope(2 if seconds == long else seconds, **options)
