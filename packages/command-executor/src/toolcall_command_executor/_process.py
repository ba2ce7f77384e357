"""A running program: its output, its limits and its end."""

import atexit
import contextlib
import math
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from toolcall_safe_path.masking import Redactor
from toolcall_safe_path.protection import Guard

from ._capture import Capture
from ._command import Command, Ending, Outcome, Output
from ._errors import CommandError
from ._explain import Surroundings
from ._sandbox.launch import Launch, Port, Spawn, Tree, pipe
from ._text import clean

_GRACE = 2.0  # Seconds between TERM and KILL.
_TICK = 0.05  # Seconds between two questions to a waiting caller whether it is cancelled.
_PROGRESS = 0.25  # Seconds between two progress lines.
_PROMPT = 1.0  # Seconds between two looks for a prompt.

_running: set[Process] = set()
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _stop_all() -> None:
    for process in list(_running):
        with contextlib.suppress(CommandError):
            process.stop()


class Process:
    """A program from `Executor.start`. Any thread may use it; `with` stops it at the end.

    It runs until it ends, is stopped or reaches a limit, and never outlives the host process.
    """

    def __init__(
        self,
        command: Command,
        launch: Launch,
        spawn: Spawn,
        *,
        sandbox: str | None,
        redactor: Callable[[], Redactor],
        guard: Guard | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self._command = command
        self._sandbox = sandbox
        self._current_redactor = redactor
        self._guard = guard
        self._surroundings = surroundings
        self._tree: Tree | None = None
        self._at_end: contextlib.ExitStack | None = contextlib.ExitStack()
        self._captures = (Capture(command, raw=command.raw_stdout), Capture(command))
        self._lock = threading.Lock()  # It guards the captures and the fields below.
        self._read_to = [0, 0]
        self._line_starts = [0, 0]
        self._heard = 0.0
        self._wake: int | None = None
        self._ending: Ending | None = None
        self._result: Outcome | BaseException | None = None
        self._started, self._over = threading.Event(), threading.Event()
        # One thread starts the program and stays until its end. Linux ties "die with the parent"
        # to the thread that forked, and the caller's thread may be a pool's that soon goes away.
        thread = threading.Thread(target=self._live, args=(launch, spawn), daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise CommandError(f"Could not start the program: {error}.") from error
        try:
            self._started.wait()
        except BaseException:
            self._end("cancelled")
            raise
        if isinstance(self._result, BaseException):
            raise self._result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        """False once `wait` would return at once."""
        return not self._over.is_set()

    def read(self) -> Output:
        """Return the output since the last read, within `max_output`. It never waits.

        An unfinished line is shown as it stands, and again when it has grown.
        """
        redactor, texts = self._current_redactor(), ["", ""]
        with self._lock:
            finished = not self.running
            for index, capture in enumerate(self._captures):
                start = self._line_starts[index]
                held_back = finished and start < capture.size
                if capture.size > self._read_to[index] or held_back:
                    texts[index] = capture.text(start, redactor, finished=finished)[0]
                    self._read_to[index] = capture.size
                    end = capture.size if finished else capture.line_start(start)
                    self._line_starts[index] = end
        return Output(*texts)

    def wait_for(
        self,
        text: str | None,
        *,
        timeout: float | None = None,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> bool:
        """Wait until output that `read` has not yet returned contains `text`, in any letter case.

        Return False if the program ends, time is up or the wait is cancelled. It is not stopped.
        With no text, only those end the wait. The callables are as for `wait`.
        """
        deadline, report = time.monotonic() + _seconds(timeout), self._reporter(progress)
        starts, sizes = list(self._line_starts), [0, 0]
        while True:
            finished = not self.running
            for index, capture in enumerate(self._captures):
                if text is None or (capture.size == sizes[index] and not finished):
                    continue
                # Masked text is searched, or this would be a way to guess a secret.
                redactor = self._current_redactor()
                with self._lock:
                    head, _, tail = capture.compacted(starts[index], redactor, finished=finished)
                    starts[index], sizes[index] = capture.line_start(starts[index]), capture.size
                if text.casefold() in f"{head}\n{tail}".casefold():
                    return True
            if finished or time.monotonic() >= deadline or (cancelled and cancelled()):
                return False
            report()
            self._over.wait(_TICK / 2)

    def wait(
        self,
        *,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Outcome:
        """Wait for the end. The outcome has the whole run's output, whether read or not.

        Both callables are called in this thread. `progress` gets the latest line, masked, at most
        four times a second. If either raises, the program is stopped first.
        """
        report = self._reporter(progress)
        try:
            while not self._over.wait(_TICK):
                if cancelled and cancelled():
                    self._end("cancelled")
                else:
                    report()
        except BaseException:
            self._end("cancelled")
            self._over.wait()
            raise
        if isinstance(self._result, BaseException):
            raise self._result
        assert self._result
        return self._result

    def sweep(self) -> tuple[str, ...]:
        """Judge the protected paths now, without waiting for the end. Return the notes."""
        notes = self._guard.sweep() if self._guard else ()
        return tuple(map(self._current_redactor().redact, notes))

    def explain(self, output: Output, *, failed: bool) -> list[str]:
        """Return notes on what the sandbox has kept from the program, given what it printed.

        `failed` says that it has not done what was wanted. An outcome already has these notes.
        """
        notes = self._tree.notes(failed=failed) if self._tree else []
        if self._surroundings:
            stdout = "" if self._command.raw_stdout else output.stdout
            failed = failed or self._command.hides_failure
            notes += self._surroundings.explain(f"{stdout}\n{output.stderr}", failed=failed)
        return [*map(self._current_redactor().redact, notes)] if notes else []

    def ports(self) -> list[Port]:
        """Return the ports that a background program has published on the host's loopback."""
        return self._tree.ports() if self._tree and self.running else []

    def at_end(self, callback: Callable[[], object]) -> None:
        """Have `callback` called once the program is over, before `wait` returns, or else now."""
        with self._lock:
            if self._at_end is not None:
                self._at_end.callback(callback)
                return
        callback()

    def ask_to_stop(self) -> None:
        """Begin to end the program and all that it started, without waiting for that."""
        self._end("stopped")

    def stop(self) -> Outcome:
        """End the program and all that it started, if it still runs, and return the outcome."""
        self.ask_to_stop()
        return self.wait()

    def _reporter(self, progress: Callable[[str], object] | None) -> Callable[[], None]:
        """Return a function that gives `progress` the latest line, if one is new and due."""
        due, sizes, starts = 0.0, [0, 0], [0, 0]

        def report() -> None:
            nonlocal due
            line = self._latest(sizes, starts) if progress and time.monotonic() >= due else ""
            if progress and line:
                progress(line)
                due = time.monotonic() + _PROGRESS

        return report

    def _latest(self, sizes: list[int], starts: list[int]) -> str:
        """Return the last line of a stream that has grown, and note how far it has."""
        for index in (1,) if self._command.raw_stdout else (0, 1):
            capture = self._captures[index]
            if capture.size > sizes[index]:
                redactor = self._current_redactor()
                with self._lock:
                    line = capture.last_line(starts[index], redactor)
                    starts[index], sizes[index] = capture.line_start(starts[index]), capture.size
                if line:
                    return line[:200]
        return ""

    def _end(self, ending: Ending) -> None:
        with self._lock:
            if self._ending is None:
                self._ending = ending
                if self._wake is not None:
                    os.write(self._wake, b"!")

    def _live(self, launch: Launch, spawn: Spawn) -> None:
        _running.add(self)
        try:
            with contextlib.ExitStack() as stack:
                code = self._run(launch, spawn, stack)
            notes = self._guard.finish() if self._guard else ()
            redactor = self._current_redactor()
            out, err = (capture.text(0, redactor, finished=True) for capture in self._captures)
            failed = self._ending != "stopped" and (code != 0 or self._ending != "exited")
            explained = self.explain(Output(out[0], err[0]), failed=failed)
            self._result = Outcome(
                stdout=out[0],
                stderr=err[0],
                exit_code=code,
                ending=self._ending or "exited",
                truncated=out[1],
                notes=(*map(redactor.redact, notes), *explained),
                sandbox=self._sandbox,
            )
        except OSError as error:
            name = os.path.basename(self._command.argv[0])
            self._result = CommandError(f"Could not run {name}: {error.strerror or error}.")
            self._result.__cause__ = error
        except BaseException as error:  # It is raised again in the caller's thread.
            self._result = error
        finally:
            with self._lock:
                callbacks, self._at_end = self._at_end, None
            try:
                if self._guard:
                    self._guard.finish()
                if callbacks:
                    callbacks.close()
            finally:
                _running.discard(self)
                self._over.set()
                self._started.set()

    def _run(self, launch: Launch, spawn: Spawn, stack: contextlib.ExitStack) -> int:
        woken, wake = pipe(stack, stack)
        with contextlib.ExitStack() as theirs:
            feeding = stack.enter_context(contextlib.ExitStack())
            stdin, feed = pipe(theirs, feeding)
            (out, stdout), (err, stderr) = pipe(stack, theirs), pipe(stack, theirs)
            os.set_blocking(feed, False)
            unfed = memoryview((self._command.stdin or "").encode(errors="replace"))
            if self._command.stdin is not None:
                # What fits is there from the start, for programs that read it without waiting.
                unfed = _feed(feed, unfed, feeding)
            tree = self._tree = spawn(launch, (stdin, stdout, stderr), stack)
        if self._guard:
            self._guard.attach(tree.protect)
        pipes = dict(zip((out, err), self._captures, strict=True))
        with self._lock:
            self._wake = wake
        self._started.set()
        try:
            poll = select.poll()
            for fd in (*pipes, woken, tree.fileno()):
                poll.register(fd, select.POLLIN)
            if unfed:
                poll.register(feed, select.POLLOUT)
            for fd in self._events(poll, tree):
                if fd in pipes:
                    more = bool(self._take(fd, pipes[fd]))
                elif unfed and fd == feed:  # Once it is closed, its number may be reused.
                    unfed = _feed(feed, unfed, feeding)
                    more = bool(unfed)
                elif fd != woken and tree.ended():
                    break
                else:
                    more = fd != woken
                if not more:
                    poll.unregister(fd)
        except BaseException:
            tree.kill()
            raise
        finally:
            with self._lock:
                # With an ending set, nothing writes to `wake` any more.
                self._ending = self._ending or "exited"
            code = tree.wait()
        # Take what is in the pipes, without waiting for whatever may still hold them open.
        for fd, capture in pipes.items():
            os.set_blocking(fd, False)
            with contextlib.suppress(BlockingIOError):
                for _ in range(64):
                    if not self._take(fd, capture):
                        break
        return code

    def _events(self, poll: select.poll, tree: Tree) -> Iterator[int]:
        """Yield descriptors as they become ready, and enforce the limits meanwhile."""
        idle = _seconds(self._command.idle_timeout)
        self._heard = time.monotonic()
        hard_at = self._heard + _seconds(self._command.timeout)
        prompt_at = self._heard + _PROMPT if self._command.stop_on else math.inf
        while not self._ending:
            wait = min(hard_at, self._heard + idle, prompt_at) - time.monotonic()
            ready = poll.poll(min(max(wait, 0), 3600) * 1000)
            yield from (fd for fd, _ in ready)
            now = time.monotonic()
            if now >= hard_at:
                self._end("timeout")
            elif now >= prompt_at:
                # Not only in silence: at the end of its input, a prompt tends to repeat for ever.
                prompt_at = now + _PROMPT
                if self._is_prompting():
                    self._end("matched")
            elif not ready and now >= self._heard + idle:
                self._end("idle")
        tree.terminate()
        while True:
            kill_at = time.monotonic() + _GRACE
            while time.monotonic() < kill_at:
                wait = max(0, kill_at - time.monotonic())
                yield from (fd for fd, _ in poll.poll(wait * 1000))
            tree.kill()

    def _take(self, fd: int, capture: Capture) -> int:
        with self._lock:
            count = capture.fill(fd)
        if count:
            self._heard = time.monotonic()
        return count

    def _is_prompting(self) -> bool:
        assert self._command.stop_on
        ends = (capture.since(max(0, capture.size - 1024)) for capture in self._captures)
        return any(self._command.stop_on.search(clean(head + tail)) for head, _, tail in ends)


def _feed(fd: int, data: memoryview, closer: contextlib.ExitStack) -> memoryview:
    """Write what the pipe takes, close it after the last byte, and return the rest."""
    try:
        data = data[os.write(fd, data) :]
    except BrokenPipeError:
        data = data[:0]
    if not data:
        closer.close()
    return data


def _seconds(limit: float | None) -> float:
    return math.inf if limit is None else limit
