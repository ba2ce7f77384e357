import asyncio
import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from testing.cli import TOOLCALL, serve, toolcall, wait_until

TOOLS = ("--tools", "echo,wait")
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


@contextmanager
def http_server(**env):
    """Yield the process, its URL, and the lines that it printed before that."""
    command = [TOOLCALL, "serve", "--http", "--port", "0", *TOOLS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | env) as run:
        try:
            before = []
            while not (line := run.stderr.readline()).startswith("Serving"):
                assert line, before
                before.append(line)
            yield run, line.split()[-1], before
        finally:
            run.terminate()


@asynccontextmanager
async def over_http(url, **options):
    headers = {"Authorization": "Bearer right"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@pytest.fixture(params=["stdio auto", "stdio legacy", "http auto", "http legacy"])
def connection(request, root):
    """The official client, on each transport and protocol generation."""
    transport, mode = request.param.split()
    if transport == "stdio":
        yield serve(root, *TOOLS, mode=mode)
    else:
        with http_server(TOOLCALL_TOKEN="right") as (_, url, printed):
            assert printed == []
            yield over_http(url, mode=mode)


def test_annotations_results_and_errors(connection):
    async def main():
        async with connection as client:
            hints = [
                (tool.name, tool.annotations.read_only_hint, tool.annotations.destructive_hint)
                for tool in (await client.list_tools()).tools
            ]
            assert hints == [("echo", True, False), ("wait", False, True)]

            result = await client.call_tool("echo", {"text": "żółw"})
            assert result.structured_content["text"] == "żółw"
            assert json.loads(result.content[0].text) == result.structured_content

            source = 'print("a\\b")\n' * 20_000
            result = await client.call_tool("echo", {"text": source})
            assert source[:100] in result.content[0].text
            assert len(result.content[0].text) <= 45_000
            assert source[:100] in result.structured_content["text"][:45_000]
            assert len(result.structured_content["text"]) <= 45_000

            text, image = (await client.call_tool("echo", {"text": "image"})).content
            assert (image.mime_type, image.data) == ("image/png", "iVBORw0KGgo=")
            assert image.data not in text.text

            for text, reason in [(1, "must be a string"), ("fail", "broke"), ("bytes", "not JSON")]:
                result = await client.call_tool("echo", {"text": text})
                assert result.is_error
                assert reason in result.content[0].text
            with pytest.raises(MCPError) as caught:
                await client.call_tool("absent")
            assert caught.value.code == -32602

    asyncio.run(main())


def test_concurrency_cancellation_and_progress(connection, root):
    steps = []

    async def record(progress, total, message):
        steps.append((progress, message))

    async def main():
        async with connection as client:
            waiting = asyncio.create_task(client.call_tool("wait"))
            await asyncio.to_thread(wait_until, (root / "started").exists)
            assert not (await client.call_tool("echo")).is_error
            waiting.cancel()
            await asyncio.to_thread(wait_until, (root / "cancelled").exists)

            waiting = asyncio.create_task(client.call_tool("wait", progress_callback=record))
            await asyncio.to_thread(wait_until, lambda: "two" in str(steps))
            (root / "go").touch()
            assert (await waiting).structured_content == {"done": True}

    asyncio.run(main())
    assert [step for step, _ in steps] == [*range(1, len(steps) + 1)]
    assert [line for _, line in steps if not line.startswith("Still")] == ["one", "two"]


def test_a_quiet_call_still_sends_progress(root):
    async def release(progress, total, message):
        if message.startswith("Still running after"):
            (root / "go").touch()

    async def main():
        async with serve(root, *TOOLS) as client, asyncio.timeout(60):
            return await client.call_tool("wait", progress_callback=release)

    assert asyncio.run(main()).structured_content == {"done": True}


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_stdio_ends_its_calls_and_tools_when_it_stops(root, ending):
    messages = [
        INITIALIZE,
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "wait"}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([TOOLCALL, "serve", *TOOLS], text=True, **pipes) as server:
        print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
        wait_until((root / "started").exists)
        if ending == "signal":
            server.terminate()
            server.wait()
        assert server.communicate()[1] == ""
    assert server.returncode == (128 + signal.SIGTERM if ending == "signal" else 0)
    assert (root / "cancelled").exists()
    assert (root / "closed").exists()


def test_http_needs_the_token_and_a_local_origin(root):
    with http_server() as (server, url, [printed]):
        good = {"Authorization": f"Bearer {printed.split()[-1]}"}

        def status(headers):
            accept = {"Accept": "application/json, text/event-stream"}
            reply = httpx2.post(url, json=INITIALIZE, headers=accept | headers, trust_env=False)
            return reply.status_code

        assert url.startswith("http://127.0.0.1:")
        assert status(good) == status(good | {"Origin": "http://localhost:3000"}) == 200
        assert status({}) == status({"Authorization": "Bearer wrong"}) == 401
        assert status({"Authorization": b"Bearer \xff"}) == 401
        assert status(good | {"Origin": "http://other.example"}) == 403
        assert status(good | {"Host": "other.example"}) == 421

        taken = toolcall("serve", "--http", "--port", httpx2.URL(url).port, "--tools", "echo")
        assert (taken.returncode, "Cannot listen" in taken.stderr) == (3, True)
        server.terminate()
        assert "Traceback" not in server.communicate()[1]
    assert (root / "closed").exists()


def test_an_empty_token_does_not_open_the_server():
    done = toolcall("serve", "--http", "--port", "0", env=os.environ | {"TOOLCALL_TOKEN": ""})
    assert (done.returncode, "TOOLCALL_TOKEN" in done.stderr) == (3, True)
