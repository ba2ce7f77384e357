"""Projects and a loopback registry for running the real npm without the internet."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


def project(folder, files=None, **manifest):
    """Write a package.json with these fields, and other files, and return the folder."""
    folder = Path(folder)
    manifest = {"name": folder.name, "version": "1.0.0", **manifest}
    for name, text in {"package.json": json.dumps(manifest), **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def manifest(folder):
    return json.loads((folder / "package.json").read_text(encoding="utf-8"))


def tarball(files=None, **fields):
    """Return the bytes of a package."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(fields), **(files or {})}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Registry:
    """Serves packages and advisories while its `with` block lasts.

    `requests` holds each request's path and Authorization header. If `authorization` is set,
    a request without that header gets a 401. `tls` is a server-side `ssl.SSLContext`.
    """

    def __init__(self, tls=None):
        self.authorization = None
        self.advisories = {}
        self.requests = []
        self._packuments, self._tarballs = {}, {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"//127.0.0.1:{self._server.server_port}/"
        self.url = ("https:" if tls else "http:") + self.address

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, name, version="1.0.0", files=None, **fields):
        fields = {"name": name, "version": version, **fields}
        data = tarball(files or {"index.js": f"module.exports = '{name}@{version}'"}, **fields)
        path = f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self._tarballs[path] = data
        digest = base64.b64encode(hashlib.sha512(data).digest()).decode()
        packument = self._packuments.setdefault(name, {"name": name, "versions": {}})
        packument["dist-tags"] = {"latest": version}
        packument["versions"][version] = fields | {
            "dist": {"tarball": self.url + path, "integrity": f"sha512-{digest}"}
        }

    def answer(self, path, authorization):
        self.requests.append((path, authorization))
        if self.authorization not in (None, authorization):
            return 401, b"{}"
        if path == "-/npm/v1/security/advisories/bulk":
            return 200, json.dumps(self.advisories).encode()
        if path in self._packuments:
            return 200, json.dumps(self._packuments[path]).encode()
        return (200, self._tarballs[path]) if path in self._tarballs else (404, b"{}")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)[1:]
        status, data = self.server.registry.answer(path, self.headers.get("Authorization"))
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass
