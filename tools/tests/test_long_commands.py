"""A command that outlasts a host's patience loses nothing when it runs as a job."""

import asyncio

from testing.canary import require_sandbox
from testing.cli import serve, toolcall


def test_a_job_survives_a_call_that_the_host_abandons(tmp_path):
    require_sandbox()
    command = "until [ -e go ]; do sleep 0.05; done; echo built; exit 3"

    async def main():
        async with serve(tmp_path) as client:

            async def job(**arguments):
                return (await client.call_tool("shell_job", arguments)).structured_content

            assert "shell_job" in client.instructions
            id = (await job(action="start", command=command))["job_id"]
            waiting = asyncio.create_task(job(action="wait", job_id=id))
            await asyncio.wait([waiting], timeout=0.5)
            assert waiting.cancel()
            assert (await job(action="read", job_id=id)).get("exit_code") is None
            (tmp_path / "go").touch()
            return await job(action="wait", job_id=id)

    ended = asyncio.run(main())
    assert ended["exit_code"] == 3
    assert "built" in str(ended)


def test_a_single_call_says_that_its_job_ends_with_it(tmp_path):
    require_sandbox()
    start = '{"action": "start", "command": "cat"}'
    assert "The job ends now" in toolcall("call", "shell_job", start, "--root", tmp_path).stderr
