"""The engine's HTTP API, reached through `docker system dial-stdio`.

That command joins its standard streams to the engine that the user's docker would choose, whether
by DOCKER_HOST, a context, TLS or SSH. One such process answers any number of questions, where
`docker ps` and `docker inspect` would each cost a process. It ends when its input closes, so it
cannot outlive this one.
"""

import contextlib
import http.client
import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode

from toolcall_spi import ToolExecutionError

# Clean-up must still work once a call is out of time, so each request gets at least this long.
_PATIENCE = 15.0
# A connection that has lain idle is given up for a new one if it is silent for this long.
_PING_SECONDS = 2.0
_READ_SECONDS = 60.0


class EngineError(ToolExecutionError):
    """The engine could not be reached, or refused a request."""


class Engine:
    """One connection, opened on first use. One thread may use it, and any may `interrupt` it.

    Args:
        program: The docker command's absolute path.
        env: Its whole environment.
        give_up: Says when to stop waiting for an engine that is slow to answer.

    Attributes:
        choice: All that decides which engine docker talks to. It is only for comparing.
        was_reached: Whether the engine has answered anything.
    """

    def __init__(
        self, program: str, env: Mapping[str, str], give_up: Callable[[], bool] = lambda: True
    ) -> None:
        self._argv = [program, "system", "dial-stdio"]
        self._env = env
        self._give_up = give_up
        self._http = http.client.HTTPConnection("docker")
        self._dialer: subprocess.Popen[bytes] | None = None
        self._was_idle = False
        self.choice = (program, dict(env), _contexts(env))
        self.was_reached = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, path: str, **query: str) -> Any:
        """Return the JSON at a path, or None if there is no such thing."""
        return self.request("GET", path, **query)

    def image(self, tag: str) -> dict[str, Any] | None:
        """Describe an image, if the engine holds it."""
        # The engine redirects a path with such parts, and no valid tag has them.
        if {"", ".", ".."} & set(tag.split("/")):
            return None
        status, answer = self._exchange("GET", f"/images/{tag}/json", None, {})
        return None if status in (400, 404) else _checked(status, answer)

    def request(self, method: str, path: str, body: object = None, **query: str) -> Any:
        """Send a request, and return the JSON answer. None stands for "not found" or no answer.

        Raises:
            EngineError: The engine does not answer, or answers with any other error.
        """
        status, answer = self._exchange(method, path, body, query)
        return None if status == 404 else _checked(status, answer)

    def stream(self, path: str, **query: str) -> Iterator[dict[str, Any]]:
        """Subscribe now, and return the JSON lines that follow until the connection ends."""
        with self._explained():
            response = self._send("GET", path, None, query)
            if response.status != 200:
                raise http.client.HTTPException(f"It sends no events ({response.status}).")
        self._http.sock.settimeout(None)

        def lines() -> Iterator[dict[str, Any]]:
            with response, contextlib.suppress(OSError, http.client.HTTPException):
                yield from (json.loads(line) for line in response if line.endswith(b"}\n"))

        return lines()

    def take_over(self, idle: Engine) -> None:
        """Use another's connection in place of a new one, if the same engine is still chosen."""
        if idle.choice == self.choice:
            self._http, idle._http = idle._http, self._http
            self._dialer, idle._dialer = idle._dialer, self._dialer
            self._was_idle = True

    def interrupt(self) -> None:
        """End a `stream` that another thread is reading."""
        if connection := self._http.sock:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """End the connection. A later request opens another."""
        self._hang_up()

    def _exchange(
        self, method: str, path: str, body: object, query: Mapping[str, str]
    ) -> tuple[int, bytes]:
        with self._explained(), self._send(method, path, body, query) as response:
            return response.status, response.read()

    def _send(
        self, method: str, path: str, body: object, query: Mapping[str, str]
    ) -> http.client.HTTPResponse:
        if not self._is_connected():
            self._dial()
        self._http.request(
            method,
            f"{quote(path, safe='/:@')}?{urlencode(query)}",
            None if body is None else json.dumps(body),
            {"Content-Type": "application/json"},
        )
        answer = select.poll()
        answer.register(self._http.sock, select.POLLIN)
        patient_until = time.monotonic() + _PATIENCE
        while not answer.poll(100):
            if time.monotonic() > patient_until and self._give_up():
                raise TimeoutError("It took too long.")
        response = self._http.getresponse()
        self.was_reached = True
        return response

    def _is_connected(self) -> bool:
        connection = self._http.sock
        if not (self._dialer and self._dialer.poll() is None and connection):
            return False
        if not self._was_idle:
            return True
        # Meanwhile the engine may have restarted, or a network may have dropped the connection.
        self._was_idle = False
        try:
            connection.settimeout(_PING_SECONDS)
            self._http.request("GET", "/_ping")
            with self._http.getresponse() as response:
                answer = response.read()
            connection.settimeout(_READ_SECONDS)
        except OSError, http.client.HTTPException:
            return False
        return answer == b"OK"

    def _dial(self) -> None:
        self._hang_up()
        ours, theirs = socket.socketpair()
        ours.settimeout(_READ_SECONDS)
        self._http.sock = ours
        with theirs:
            self._dialer = subprocess.Popen(
                self._argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                cwd="/",
                env=self._env,
                start_new_session=True,
            )

    def _hang_up(self) -> str:
        """Close the connection, and return what the docker command complained of."""
        self._http.close()
        self._was_idle = False
        dialer, self._dialer = self._dialer, None
        if dialer is None:
            return ""
        dialer.kill()
        dialer.wait()
        assert dialer.stderr
        with dialer.stderr as stderr:
            # An `ssh` that it started may still hold the pipe, so take only what is there.
            waiting = select.poll()
            waiting.register(stderr, select.POLLIN)
            text = os.read(stderr.fileno(), 500) if waiting.poll(0) else b""
        return text.decode(errors="replace").strip()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            said = self._hang_up()
            remedy = (
                "The operator must give this user access to the engine's socket."
                if "permission denied" in said.lower()
                else "The operator must start Docker, or correct DOCKER_HOST or the docker context."
            )
            reason = f"docker said: {said}" if said else str(error)
            raise EngineError(f"The Docker engine does not answer. {remedy} {reason}") from error


def _contexts(env: Mapping[str, str]) -> list[object]:
    """Return the name that `docker context use` has stored, then each context's definition."""
    folder = Path(env.get("DOCKER_CONFIG") or f"{env['HOME']}/.docker")
    found: list[object] = [None]
    with contextlib.suppress(OSError, ValueError, AttributeError):
        found[0] = json.loads((folder / "config.json").read_bytes()).get("currentContext")
    with contextlib.suppress(OSError):
        found += map(Path.read_bytes, sorted(folder.glob("contexts/meta/*/meta.json")))
    return found


def _checked(status: int, answer: bytes) -> Any:
    try:
        data = json.loads(answer or "null")
    except ValueError:
        data, status = None, max(status, 400)
    if status >= 400:
        message = data.get("message") if isinstance(data, dict) else answer[:500].decode("latin-1")
        raise EngineError(f"The Docker engine said: {message}")
    return data
