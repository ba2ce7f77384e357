"""A project shaped like Laravel Sail with Vite goes from a clone to a page, unconfigured."""

import os
import subprocess
import uuid

import pytest

from docker_engine import IMAGE
from testing import npm
from testing.composer import Shop
from testing.docker import engine, engine_host  # noqa: F401
from toolcall_spi import InvalidToolCallError, Toolbox

ENV = """\
APP_NAME=Laravel
APP_KEY=base64:c2FpbC1hcHAta2V5LWZvci10aGUtdGVzdHM=
DB_USERNAME=sail
DB_PASSWORD=password
REDIS_PASSWORD=null
"""
DOCKERFILE = f"""\
FROM {IMAGE}
ARG WWWGROUP
WORKDIR /var/www/html
RUN echo "$WWWGROUP" > /group
CMD ["httpd", "-f", "-p", "80", "-h", "public"]
"""
COMPOSE = """\
services:
    laravel.test:
        build:
            context: './vendor/laravel/sail/runtimes/8.4'
            dockerfile: Dockerfile
            args:
                WWWGROUP: '${WWWGROUP}'
        image: 'NAME/app'
        init: true
        extra_hosts:
            - 'host.docker.internal:host-gateway'
        ports:
            - '${APP_PORT:-127.0.0.1:}:80'
        environment:
            WWWUSER: '${WWWUSER}'
            LARAVEL_SAIL: 1
            IGNITION_LOCAL_SITES_PATH: '${PWD}'
        volumes:
            - '.:/var/www/html'
        networks:
            - sail
        depends_on:
            - mysql
            - selenium
    mysql:
        image: 'IMAGE'
        init: true
        command: sleep 600
        environment:
            MYSQL_ROOT_PASSWORD: '${DB_PASSWORD}'
        volumes:
            - 'sail-mysql:/var/lib/mysql'
            - './vendor/laravel/sail/database/create.sh:/docker-entrypoint-initdb.d/10-create.sh'
        networks:
            - sail
        healthcheck:
            test: [CMD, test, -n, '-p${DB_PASSWORD}']
            interval: 200ms
    selenium:
        image: 'IMAGE'
        init: true
        command: sleep 600
        volumes:
            - '/dev/shm:/dev/shm'
        networks:
            - sail
networks:
    sail:
        driver: bridge
volumes:
    sail-mysql:
        driver: local
"""
VITE = """\
#!/usr/bin/env node
const fs = require("fs");
fs.mkdirSync("public/build", {recursive: true});
fs.copyFileSync("resources/js/app.js", "public/build/app.js");
"""


pytestmark = pytest.mark.needs("composer", "npm", "git")


@pytest.fixture
def shop(tmp_path, engine):  # noqa: F811
    """A fresh clone. Its folder's name is its Compose project's."""
    name = f"sail{uuid.uuid4().hex[:10]}"
    shop = Shop(tmp_path / name, require_dev={"laravel/sail": "^1.0"})
    files = {"runtimes/8.4/Dockerfile": DOCKERFILE, "database/create.sh": "true"}
    shop.publish("laravel/sail", "1.0.0", files)
    vite = npm.tarball({"vite.js": VITE}, name="vite", version="6.0.0", bin={"vite": "vite.js"})
    (shop.path / "vite.tgz").write_bytes(vite)
    compose = COMPOSE.replace("NAME", name).replace("IMAGE", IMAGE)
    npm.project(
        shop.path,
        {
            ".env": ENV,
            ".npmrc": "audit=false\nupdate-notifier=false\n",
            "compose.yaml": compose,
            "resources/js/app.js": "console.log('shop')\n",
        },
        scripts={"build": "vite build"},
        devDependencies={"vite": "file:vite.tgz"},
    )
    subprocess.run(["git", "init", "-q", shop.path], check=True)
    yield shop
    engine("compose", "--project-name", name, "down", "--volumes", check=False)


def install(box):
    assert box.call("composer", {"operation": "install"})["status"] == "SUCCESS"
    for command in ("install", "run build"):
        result = box.call("npm_tool", {"command": command})
        assert result["exitCode"] == 0, result


def test_install_build_up_exec_down(shop, engine):  # noqa: F811
    compose = (shop.path / "compose.yaml").read_text()
    (shop.path / ".env").write_text(f"{ENV}WWWGROUP=1000\nWWWUSER=1000\n")
    with Toolbox.for_project(shop.path) as box:

        def docker(action, **args):
            return box.call(
                "docker_tool", {"action": action, "compose_file": "compose.yaml", **args}
            )

        def inside(script):
            return docker("compose_exec", service="laravel.test", command=["sh", "-c", script])

        install(box)
        built = docker("compose_build", service="laravel.test")
        assert built["success"], built
        try:
            up = docker("compose_up", wait=True)
            assert up["success"], up
            page = inside("wget -qO- http://localhost/build/app.js; cat /group")
            assert page["stdout"] == "console.log('shop')\n1000\n"
            assert "APP_KEY=***MASKED***\n" in inside("cat .env")["stdout"]
            assert inside("mkdir storage")["success"]
            assert "Read-only" in inside("touch .git/hooks/pre-commit")["stderr"]

            # The file tools may write any Compose file, and that gives the model nothing.
            file = {"path": "wider.yaml", "content": compose.replace("'.:/var", "'..:/var")}
            assert box.call("file_write", {"files": [file]})["files"][0]["ok"]
            with pytest.raises(InvalidToolCallError, match="outside the project"):
                docker("compose_up", override_files=["wider.yaml"])
        finally:
            assert docker("compose_down")["success"]
    assert not engine("ps", "-qa", f"--filter=name={shop.path.name}").stdout


def test_a_stack_started_by_hand_goes_through_a_day_with_no_refusal(shop, engine):  # noqa: F811
    def containers():
        return engine("ps", "-qa", f"--filter=name={shop.path.name}").stdout

    with Toolbox.for_project(shop.path) as box:

        def docker(action, **args):
            return box.call("docker_tool", {"action": action, **args})

        def inside(script):
            return docker("compose_exec", service="laravel.test", command=["sh", "-c", script])

        install(box)
        # The `sail` script exports these two before it runs Compose.
        shell = os.environ | {"WWWUSER": "501", "WWWGROUP": "20", "PWD": str(shop.path)}
        sail_up = ["docker", "compose", "up", "--detach", "--wait"]
        subprocess.run(sail_up, cwd=shop.path, env=shell, check=True, capture_output=True)
        theirs = containers()

        installed = inside(
            "mkdir vendor/extra && echo '<?php' > vendor/extra/a.php && touch a.lock"
        )
        assert installed["changes"]["added"] == ["a.lock"]
        page = "wget -qO- http://localhost/build/app.js && echo $WWWUSER"
        assert inside(page)["stdout"] == "console.log('shop')\n501\n"

        inside("echo 'Fatal error' > /proc/1/fd/2; (sleep 0.2; kill -9 $(pidof httpd)) >&- 2>&- &")
        assert docker("compose_wait", service="laravel.test")["exit_code"] == 137
        assert "Fatal error" in docker("compose_logs", since="10m")["stdout"]
        assert docker("compose_up", wait=True)["success"]
        assert docker("compose_restart")["success"]
        assert inside(page)["stdout"] == "console.log('shop')\n501\n"
        assert containers() == theirs

        assert box.call("file_undo", {"change": installed["changes"]["id"]})
        assert not (shop.path / "a.lock").exists()
