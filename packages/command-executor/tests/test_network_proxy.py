"""The user's own proxy keeps working, and is no way around the rules."""

import sys

import pytest

from testing.network import (  # noqa: F401
    certificate,
    has_lan,
    lan,
    looked_up,
    proxy_server,
    web,
    web_server,
)
from toolcall_command_executor import Command

pytestmark = [pytest.mark.usefixtures("has_lan", "looked_up"), pytest.mark.needs("curl")]
linux = pytest.mark.skipif(sys.platform != "linux", reason="about the private network of Linux")


def curl(*arguments):
    return Command(["curl", "-sSf", "--max-time", "120", *arguments])


@pytest.fixture
def proxy(monkeypatch, looked_up):  # noqa: F811
    with proxy_server() as server:
        server.url = f"http://me:p%40ss@127.0.0.1:{server.port}"
        monkeypatch.setenv("http_proxy", server.url)
        monkeypatch.setenv("https_proxy", server.url)
        yield server


@pytest.mark.parametrize("scheme", ["http", "https", "socks5h"])
def test_an_allowed_host_is_reached_through_the_users_proxy(
    confined_by,
    web,  # noqa: F811
    certificate,  # noqa: F811
    monkeypatch,
    scheme,
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))
    host = f"absent.shop.test:{web.port}"  # Only the proxy knows this name.
    login = "" if scheme == "socks5h" else "me:p%40ss@"
    with proxy_server(certificate[1] if scheme == "https" else None) as server:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{login}localhost:{server.port}")
        outcome = confined_by(allow_network=(host,)).run(curl(f"{host}/hello"))
    assert outcome.stdout == "hello", outcome
    assert [request.split()[1] for request in server.requests] == [host]


def test_a_program_does_not_see_the_proxys_password(confined_by, proxy):
    assert "me:" not in confined_by().run(Command(["env"])).stdout


def test_no_proxy_is_obeyed(confined_by, proxy, web, monkeypatch):  # noqa: F811
    monkeypatch.setenv("no_proxy", "other.test,.shop.test")
    outcome = confined_by(allow_network=("a.shop.test",)).run(curl(f"a.shop.test:{web.port}/hello"))
    assert (outcome.stdout, proxy.requests) == ("hello", [])


def test_a_proxy_that_turns_us_down_is_named_as_the_cause(confined_by, proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.url.replace("me:", "you:"))
    outcome = confined_by(allow_network=("api.shop.test",)).run(curl("https://api.shop.test"))
    assert outcome.notes == ("The connection to api.shop.test:443 failed: the proxy answered 407.",)


@pytest.mark.usefixtures("lan")
def test_plain_http_passes_a_proxy_that_has_no_tunnel_to_port_80(confined_by, proxy, tmp_path):
    executor = confined_by(allow_network=("api.shop.test",))
    with web_server(tmp_path / "web", port=80) as server:
        outcome = executor.run(curl("-d", "a=1", "-H", "Host: evil.test", "api.shop.test/hello"))
        assert (outcome.stdout, server.posted) == ("hello", [b"a=1"])
        aimed_elsewhere = curl("--request-target", "http://evil.test/hello", "api.shop.test")
        assert not executor.run(aimed_elsewhere).ok
    tunnel = "CONNECT api.shop.test:80"
    assert proxy.requests == [tunnel, "POST http://api.shop.test/hello", tunnel]


def test_a_database_that_the_proxy_turns_down_is_reached_directly(
    confined_by,
    proxy,
    web,  # noqa: F811
    monkeypatch,
):
    monkeypatch.setenv("https_proxy", proxy.url.replace("me:", "you:"))
    host = f"db.shop.test:{web.port}"
    assert confined_by(allow_network=(host,)).run(curl(f"{host}/hello")).stdout == "hello"
    assert proxy.requests == [f"CONNECT {host}"]


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "socks5://127.0.0.1:port"])
def test_a_mistake_in_the_proxys_url_is_named(confined_by, monkeypatch, url):
    monkeypatch.setenv("https_proxy", url)
    outcome = confined_by(allow_network=("api.shop.test",)).run(curl("https://api.shop.test"))
    assert "the proxy's URL is not valid" in outcome.notes[0]


@linux
@pytest.mark.parametrize("options", [[], ["--proxytunnel"]], ids=["request", "tunnel"])
def test_a_program_that_names_the_proxy_itself_is_still_judged(confined_by, proxy, web, options):  # noqa: F811
    executor = confined_by(allow_network=("api.shop.test",))
    through = ["--proxy", f"127.0.0.1:{proxy.port}", *options]
    assert executor.run(curl(*through, f"api.shop.test:{web.port}/hello")).stdout == "hello"
    for host in (f"evil.test:{web.port}", f"localhost:{web.port}"):
        outcome = executor.run(curl(*through, f"{host}/hello"))
        assert "403" in outcome.stderr
        assert host in outcome.notes[0]
    assert proxy.requests == [f"CONNECT api.shop.test:{web.port}"]
    stranger = curl(*through, "--proxy-user", "you:guess", f"api.shop.test:{web.port}/hello")
    assert "502" in executor.run(stranger).stderr


@linux
@pytest.mark.parametrize("entry", ["absent.shop.test", "*"])
def test_a_proxy_that_only_npm_is_set_to_use_works_too(
    confined_by,
    web,  # noqa: F811
    tmp_path,
    monkeypatch,
    entry,
):
    monkeypatch.setenv("HOME", str(tmp_path / "web"))
    with proxy_server() as server:
        url = f"http://me:p%40ss@proxy.corp.test:{server.port}"
        (tmp_path / "web/.npmrc").write_text(f"proxy={url}\n")
        command = curl("--proxy", url, f"absent.shop.test:{web.port}/hello")
        outcome = confined_by(allow_network=(entry,)).run(command)
    assert outcome.stdout == "hello", outcome
