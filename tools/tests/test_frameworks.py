"""Each framework's agent loop, and a provider's, with the real file and npm tools."""

import asyncio
import json

import pytest

from testing.frameworks import FRAMEWORKS
from testing.providers import ProviderServer
from toolcall_integration_middleware import run_calls, tool_definitions
from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("npm")

MANIFEST = {"name": "shop", "version": "1.0.0", "scripts": {"test": "node test.js"}}


def write(script):
    files = {"package.json": json.dumps(MANIFEST), "test.js": script}
    return "file_write", {"files": [{"path": p, "content": text} for p, text in files.items()]}


# A bad call, and then three in one reply that work only in their order.
SCRIPT = [
    [("file_write", {"files": "test.js"})],
    [
        write("require('fs').writeFileSync('sum.txt', `sum ${40 + 2}`); console.log('passed')"),
        ("npm_tool", {"command": "test"}),
        ("file_read", {"paths": ["sum.txt"]}),
    ],
]


@pytest.fixture
def box(tmp_path):
    with Toolbox.for_project(tmp_path, only=["file_write", "file_read", "npm_tool"]) as box:
        yield box


def check(results):
    refusal, written, tested, read = results
    assert refusal.startswith("Tool call failed")
    assert "files" in refusal
    assert written.count("ok") >= 2
    assert "passed" in tested
    assert "sum 42" in read


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("asynchronous", [False, True])
def test_write_test_read_after_a_bad_call(box, framework, asynchronous):
    loop = framework(box, SCRIPT)
    check(asyncio.run(loop.arun()) if asynchronous else loop.run())


def test_the_same_on_a_providers_client(box):
    messages = [{"role": "user", "content": "Go."}]
    with ProviderServer(*SCRIPT) as server:
        client, tools = server.client("openai-chat"), tool_definitions(box, "openai-chat")
        for _ in range(3):
            reply = client.chat.completions.create(model="m", tools=tools, messages=messages)
            messages += run_calls(box, reply, "openai-chat")
    check([message["content"] for message in server.histories[-1] if message["role"] == "tool"])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_cancelling_a_run_ends_the_script(box, tmp_path, framework):
    beat = tmp_path / "beat"
    forever = "setInterval(() => require('fs').appendFileSync('beat', '.'), 10)"
    loop = framework(box, [[write(forever), ("npm_tool", {"command": "test"})]])

    async def cancel():
        task = asyncio.create_task(loop.arun())
        while not beat.exists():
            assert not task.done(), task.result()
            await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        async with asyncio.timeout(20):
            size = None
            while size != (size := beat.stat().st_size):
                await asyncio.sleep(0.5)

    asyncio.run(cancel())
