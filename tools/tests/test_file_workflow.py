"""A coding agent's whole loop, through `toolcall serve` alone."""

import asyncio
import json

import pytest

from testing.cli import serve

SOURCE = b"exports.total = (net) => {\r\n  return net - net / 5;\r\n};\r\n"


@pytest.mark.needs("npm")
def test_find_and_fix_a_failing_test_run_the_dev_script_and_undo_the_fix(tmp_path):
    scripts = {"test": "node check.js", "dev": "node dev.js"}
    (tmp_path / "package.json").write_text(json.dumps({"name": "shop", "scripts": scripts}))
    (tmp_path / "check.js").write_text(
        "require('assert').equal(require('./src/price').total(100), 120)"
    )
    (tmp_path / "dev.js").write_text("console.log('ready'); setInterval(() => {}, 1000)")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/price.js").write_bytes(SOURCE)

    async def call(client, tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def work():
        async with serve(tmp_path) as client:
            assert "80 == 120" in json.dumps(await call(client, "npm_tool", command="test"))
            found = await call(client, "file_search", pattern="exports.total", context=1)
            [match] = found["matches"]
            edits = [
                {
                    "old": f"{match['text']}\n  return net -",
                    "new": f"{match['text']}\n  return net +",
                }
            ]
            assert (await call(client, "file_edit", path=match["path"], edits=edits))["ok"]
            assert (await call(client, "npm_tool", command="test"))["exitCode"] == 0
            job = await call(client, "npm_job", action="start", command="run dev", wait_for="ready")
            assert job["running"]
            assert not (await call(client, "npm_job", action="stop", job_id=job["job_id"]))[
                "running"
            ]
        assert (tmp_path / "src/price.js").read_bytes() == SOURCE.replace(b"-", b"+")
        async with serve(tmp_path) as restarted:
            assert (await call(restarted, "file_undo", path="src/price.js"))["ok"]

    asyncio.run(work())
    assert (tmp_path / "src/price.js").read_bytes() == SOURCE
