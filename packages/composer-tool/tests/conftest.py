import pytest

from testing.composer import Shop


@pytest.fixture(autouse=True)
def users_home(tmp_path, monkeypatch):
    """The user's global Composer folder, in place of the contributor's."""
    (folder := tmp_path / "composer-home").mkdir()
    monkeypatch.setenv("COMPOSER_HOME", str(folder))
    monkeypatch.delenv("COMPOSER_AUTH", raising=False)
    return folder


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture
def stocked(shop):
    """A project with acme/http, acme/log 1.1.0 and, for development, acme/unit installed."""
    shop.edit(require={"acme/http": "^1.0"}, require_dev={"acme/unit": "^1.0"})
    shop.ok("install")
    return shop
