"""The thread that watches a network's sockets, and the bounded threads that do its work."""

import contextlib
import functools
import logging
import os
import resource
import selectors
import socket
import threading
import time
from collections.abc import Callable

from .relay import reset

_MAX_CONNECTIONS = 1024
_MAX_TASKS = 64

_logger = logging.getLogger("toolcall")


class Loop:
    """Serves sockets until it is closed, and then closes them. Any thread may use it.

    Attributes:
        stop: Becomes readable, for good, when the loop is closed.
        lock: Is held while a socket's handler runs. A thread may take it again.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._selector = selectors.DefaultSelector()
        self.stop, self._stopper = socket.socketpair()
        self._selector.register(self.stop, selectors.EVENT_READ, self.stop)
        self.lock = threading.RLock()
        self._handlers: dict[socket.socket, Callable[[], object]] = {}
        self._closed = False
        self._workers: set[threading.Thread] = set()
        # Each connection takes two descriptors, and the host process must keep half for itself.
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = _MAX_CONNECTIONS if allowed < 0 else min(allowed // 4, _MAX_CONNECTIONS)
        self._connections = threading.Semaphore(most)
        self._tasks = threading.Semaphore(_MAX_TASKS)
        self._thread = threading.Thread(target=self._run, name="toolcall-network", daemon=True)
        self._thread.start()

    def watch(self, watched: socket.socket, handler: Callable[[], object]) -> None:
        """Own a socket, and call the handler whenever it is readable.

        The handler must not wait. It returns False if it has no room to read, and is called again.
        """
        with self.lock:
            if self._closed:
                watched.close()
                return
            watched.setblocking(False)
            self._handlers[watched] = handler
            self._selector.register(watched, selectors.EVENT_READ, watched)

    def listen(self, listener: socket.socket, serve: Callable[[socket.socket], object]) -> None:
        """Own a listening socket, and serve each client in a thread. An `OSError` resets it."""
        self.watch(listener, functools.partial(self._accept, listener, serve))

    def drop(self, watched: socket.socket) -> None:
        """Close a socket that the loop owns."""
        with self.lock:
            if self._handlers.pop(watched, None):
                self._selector.unregister(watched)
                with contextlib.suppress(OSError):
                    watched.shutdown(socket.SHUT_RDWR)  # A fork of the host may hold a copy.
                watched.close()

    def start_task(self, task: Callable[[], object]) -> bool:
        """Run a short task that may wait, in a thread. Return False if too many are running."""
        return self._tasks.acquire(blocking=False) and self._start(task, self._tasks)

    def start_connection(self, task: Callable[[], object]) -> bool:
        """Run a task that serves one connection, in a thread. Return False if there is no room."""
        return self._connections.acquire(blocking=False) and self._start(task, self._connections)

    def close(self) -> None:
        """Tell every thread to end. This takes no lock, so the garbage collector may call it."""
        if os.getpid() == self._pid:
            with contextlib.suppress(OSError):
                self._stopper.shutdown(socket.SHUT_WR)

    def join(self) -> None:
        """Wait, after `close`, until no socket listens any more."""
        self._thread.join(5)

    def _run(self) -> None:
        while True:
            ready = [key.data for key, _ in self._selector.select()]
            if self.stop in ready:
                break
            with self.lock:
                handlers = [self._handlers.get(each) for each in ready]
                waiting = [_guarded(handler) is False for handler in handlers if handler]
            if waiting and all(waiting):
                time.sleep(0.01)  # Clients stay in the kernel's queue until there is room.
        with self.lock:
            self._closed = True
            for watched in list(self._handlers):
                self.drop(watched)
            self._selector.close()
            self._close_stop_if_unused()

    def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], object]) -> bool:
        """Take one client. Return False if there is no room for it now."""
        if not self._connections.acquire(blocking=False):
            return False
        try:
            client, _ = listener.accept()
        except OSError:
            self._connections.release()
            return False
        if not self._start(functools.partial(serve_and_close, serve, client), self._connections):
            client.close()
        return True

    def _start(self, task: Callable[[], object], slots: threading.Semaphore) -> bool:
        def work() -> None:
            _guarded(task)
            slots.release()
            with self.lock:
                self._workers.discard(thread)
                self._close_stop_if_unused()

        thread = threading.Thread(target=work, name="toolcall-network", daemon=True)
        with self.lock:
            try:
                thread.start()
            except RuntimeError:  # The process can have no more threads.
                slots.release()
                return False
            self._workers.add(thread)
        return True

    def _close_stop_if_unused(self) -> None:
        if self._closed and not self._workers:
            self.stop.close()
            self._stopper.close()


def serve_and_close(serve: Callable[[socket.socket], object], client: socket.socket) -> None:
    """Serve a client. If that raises `OSError`, the client finds its connection reset."""
    with client:
        try:
            client.setblocking(True)
            serve(client)
        except OSError:
            reset(client)


def _guarded(action: Callable[[], object]) -> object:
    """Return an action's result, or False if it fails. One failure must not end the network."""
    try:
        return action()
    except OSError:
        return False
    except Exception:
        _logger.exception("The sandbox's network could not handle a request.")
        return False
