import threading
import time

import attrs
import pytest

from toolcall_spi import Toolbox, tool


@attrs.define
class Step:
    label: str
    seconds: float = 0
    config: dict[str, str] = attrs.Factory(dict)
    run_manager: str = ""


class Workshop:
    """A toolbox whose tools leave a record of when they ran."""

    def __init__(self):
        self.log = []
        self.started, self.stopped = threading.Event(), threading.Event()
        meeting = threading.Barrier(2)

        def change(args: Step):
            """Take some time, then note the label."""
            time.sleep(args.seconds)
            self.log.append(args.label)
            return {"label": args.label, **args.config, "by": args.run_manager}

        def meet():
            """Return only if another call runs at the same time."""
            meeting.wait(20)
            self.log.append("met")
            return {"met": True}

        def hang(args: Step, context):
            """Run until cancelled."""
            context.progress(args.label)
            self.started.set()
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                if context.cancelled():
                    self.stopped.set()
                    break
                time.sleep(0.005)
            return {"stopped": self.stopped.is_set()}

        def crash():
            """Raise."""
            raise RuntimeError("boom")

        self.box = Toolbox(
            [
                tool(change),
                tool(change, name="look", read_only=True),
                tool(meet, read_only=True),
                tool(hang),
                tool(hang, name="watch", read_only=True),
                tool(crash),
                tool(lambda: {"set": {1}}, name="garble", description="Return what is not JSON."),
            ]
        )
        # Left to race, these end in the opposite order.
        self.ordered_calls = [
            ("look", {"label": "1", "seconds": 0.15}),
            ("change", {"label": "2", "seconds": 0.1}),
            ("change", {"label": "3", "seconds": 0.05}),
            ("meet", {}),
            ("meet", {}),
            ("change", {"label": "4"}),
        ]
        self.ordered_log = ["1", "2", "3", "met", "met", "4"]


@pytest.fixture
def shop():
    workshop = Workshop()
    with workshop.box:
        yield workshop
