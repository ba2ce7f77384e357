"""Servers for tests of the sandbox's network, and a network namespace to keep them in.

from testing.network import lan, web  # noqa: F401
"""

import base64
import contextlib
import ctypes
import functools
import os
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from testing.plugin import missing

# In the test's own namespace, which has no way out. The second is served like another machine.
PRIVATE, PUBLIC, OWN_PUBLIC = "10.77.0.1", "11.77.0.2", "11.78.0.1"
PRIVATE_IPV6 = "fd77::1"
NAMES = {"db.corp.test": PRIVATE, "www.public.test": PUBLIC, "own.public.test": OWN_PUBLIC}
SET_UP_LAN = f"""
ip link set lo up && ip address add {PRIVATE}/32 dev lo && ip address add {OWN_PUBLIC}/32 dev lo &&
ip route add local {PUBLIC} dev lo src {PRIVATE} &&
{{ [ ! -e /proc/net/if_inet6 ] || ip address add {PRIVATE_IPV6}/128 dev lo nodad; }} &&
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
"""
IN_LAN = "TOOLCALL_TEST_IN_OWN_NETWORK"
_CLONE_NEWNET = 1 << 30


@pytest.fixture
def lan():
    """Run the test in a network namespace of its own, which has the addresses above."""
    if os.environ.get(IN_LAN):
        yield
        return
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("only root on Linux can put a test in a network namespace")
    if not shutil.which("ip"):
        missing("ip is not installed")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(_CLONE_NEWNET):
            missing("a network namespace cannot be made here")
        try:
            subprocess.run(["sh", "-c", SET_UP_LAN], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


@pytest.fixture
def has_lan(request):
    """Use `lan` where that is possible, and say whether it is."""
    is_possible = sys.platform == "linux" and (os.geteuid() == 0 or IN_LAN in os.environ)
    if is_possible:
        request.getfixturevalue("lan")
    return is_possible


def as_ordinary_user(folder, *more):
    """Return the start of an argv with which root runs a program as a user who has no rights.

    That user is given `folder`, as its home and temporary folder, and the paths of `more`. These,
    this Python and the checkout may lie in a folder that only root can enter. In the program's
    view, such a folder is open and holds nothing else.
    """
    user = 65534
    subprocess.run(["chown", "-R", f"{user}:{user}", folder, *more], check=True)
    paths = (sys.base_prefix, sys.prefix, Path(__file__).parents[2], folder, *more)
    needed = {spelling for path in map(Path, paths) for spelling in (path, path.resolve())}
    closed, binds = set(), []
    for path in sorted(needed):
        above = [each for each in path.parents if not each.stat().st_mode & 0o001]
        if above:
            closed.add(above[-1])
            binds += ["--dir", path.parent, "--bind", path, path]
    argv = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--chdir", folder]
    argv += [word for path in closed for word in ("--tmpfs", path)] + binds
    argv += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--inh-caps=-all"]
    places = ("HOME", "TMPDIR", "XDG_STATE_HOME", "XDG_CACHE_HOME")
    return [*argv, "env", *(f"{name}={folder}" for name in places)]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """The path of a self-signed certificate for *.shop.test and localhost, and a TLS context."""
    if not shutil.which("openssl"):
        missing("openssl is not installed")
    folder = tmp_path_factory.mktemp("certificate")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.crt -subj /CN=test"
    names = "subjectAltName=DNS:*.shop.test,DNS:localhost"
    argv = [*request.split(), "-addext", names]
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.crt", folder / "key.pem")
    return folder / "ca.crt", context


@pytest.fixture
def looked_up(monkeypatch):
    """Stand in for the host's name server, and give the names that it was asked for.

    Those of `NAMES` have their addresses, others under .test are loopback, and no more exist.
    """
    asked, real = [], socket.getaddrinfo

    def getaddrinfo(host, *args, **options):
        if host and not host[0].isdigit() and ":" not in host and host != "localhost":
            asked.append(host)
            if not host.endswith(".test") or host.startswith("absent."):
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            host = NAMES.get(host, "127.0.0.1")
        return real(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    return asked


@contextlib.contextmanager
def serving(server):
    """Run a `socketserver` server in a thread, and give it a `port`."""
    server.daemon_threads, server.port = True, server.server_address[1]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class _Files(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.posted.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()

    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_message(self, *_):
        pass


class _Web(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # Without a look-up of its own name.


def web_server(folder, address="127.0.0.1", port=0, tls=None):
    """Return a context that serves a folder, with "hello" at /hello. It notes its `requests`."""
    folder.mkdir(exist_ok=True)
    (folder / "hello").write_text("hello")
    server = _Web((address, port), functools.partial(_Files, directory=folder))
    server.folder, server.requests, server.posted = folder, [], []
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return serving(server)


@pytest.fixture
def web(tmp_path):
    """A `web_server` on the host's loopback."""
    with web_server(tmp_path / "web") as server:
        yield server


class _Proxy(socketserver.StreamRequestHandler):
    """An HTTP or SOCKS5 proxy that leads every name to loopback, and has no tunnel to port 80."""

    rbufsize = 0

    def handle(self):
        first = self.rfile.read(1)
        port, request = self._socks() if first == b"\5" else self._http(first)
        if port:
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(request)
                threading.Thread(target=_copy, args=(self.connection, server), daemon=True).start()
                _copy(server, self.connection)

    def _socks(self):
        self.rfile.read(self.rfile.read(1)[0])
        self.wfile.write(b"\5\0")
        host = self.rfile.read(self.rfile.read(5)[4]).decode()
        port = int.from_bytes(self.rfile.read(2))
        self.server.requests.append(f"SOCKS {host}:{port}")
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return port, b""

    def _http(self, first):
        head = [first + self.rfile.readline(), *iter(self.rfile.readline, b"\r\n")]
        method, target, _ = head[0].decode().split()
        self.server.requests.append(f"{method} {target}")
        if b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(b"me:p@ss") not in head:
            self.wfile.write(b"HTTP/1.1 407 Who?\r\n\r\n")
        elif method != "CONNECT":
            url = urlsplit(target)
            start = f"{method} {url.path} HTTP/1.0\r\n".encode()
            return url.port or 80, b"".join([start, *head[1:], b"\r\n"])
        elif target.endswith(":80"):
            self.wfile.write(b"HTTP/1.1 403 No\r\n\r\n")
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return int(target.rpartition(":")[2]), b""
        return None, b""


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def proxy_server(tls=None):
    """Return a context that runs a proxy for the user me:p@ss. It notes its `requests`."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Proxy)
    server.requests = []
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return serving(server)


def is_listening(port, address="127.0.0.1"):
    """Whether something on the host accepts connections at this port."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        return probe.connect_ex((address, port)) == 0
