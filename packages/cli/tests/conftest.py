import pytest

from testing.distribution import install

PLUGIN = '''
    import time
    from pathlib import Path

    import attrs
    from toolcall_spi import Check, Factory, InvalidToolCallError, ToolExecutionError, tool

    @attrs.frozen
    class Settings:
        base: Path
        greeting: str = "hello"

    @attrs.frozen
    class Shared:
        confine: bool = True
        protected_paths: tuple[str, ...] = ()

    @attrs.define
    class Text:
        text: str = ""

    def create_echo(settings, project):
        if settings.greeting == "loud":
            print("noise")

        @tool(read_only=True, tags=["demo"])
        def echo(args: Text):
            """Repeat a text. Changes nothing."""
            if args.text == "fail":
                raise OSError("It broke.")
            if args.text == "wrong":
                raise type("ItsOwnKind", (InvalidToolCallError,), {})("Not that.")
            if args.text == "advise":
                raise ToolExecutionError("Try wait." if "wait" in project.tools else "Give up.")
            if args.text == "loud":
                print("noise")
            if args.text == "image":
                return {"media_type": "image/png", "content": "iVBORw0KGgo="}
            if args.text == "bytes":
                return {"text": b""}
            shared = attrs.asdict(project[Shared])
            return {"text": args.text, "greeting": settings.greeting} | shared
        return echo

    def create_wait(settings, project):
        @tool(close=(settings.base / "closed").touch)
        def wait(args: Text, context):
            """Wait for a file named go."""
            context.progress("one")
            context.progress("two")
            (settings.base / "started").touch()
            while not (settings.base / "go").exists():
                if context.cancelled():
                    (settings.base / "cancelled").touch()
                    raise ToolExecutionError("Cancelled.")
                time.sleep(0.01)
            return {"done": True}
        return wait

    echo = Factory(
        "echo", Settings, create_echo, lambda root: {"base": root}, [Shared],
        diagnose=lambda settings, project: [Check("parrot", False, "Buy one.")],
    )
    wait = attrs.evolve(echo, name="wait", create=create_wait)
    sing = attrs.evolve(echo, name="sing", is_available=lambda settings, project: False)
'''


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """An empty project as the current folder, with `echo`, `wait` and the absent `sing`."""
    install(tmp_path / "site", "demo_plugin", PLUGIN, echo="echo", wait="wait", sing="sing")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.delenv("TOOLCALL_TOKEN", raising=False)
    (root := tmp_path / "project").mkdir()
    monkeypatch.chdir(root)
    return root
