import os
import stat

import pytest

import toolcall_file_tool
from toolcall_spi import Toolbox

TOOLS = [name for name in toolcall_file_tool.__all__ if name.islower()]


class Shop:
    """A project folder, and short ways to call the tools on it."""

    def __init__(self, path):
        self.path = path
        self.configure()

    def configure(self, **config):
        self.box = Toolbox.for_project(self.path, config, only=TOOLS)

    def put(self, name, content="text"):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def get(self, name):
        return (self.path / name).read_bytes()

    def tree(self):
        """Return each path's mode, and its bytes or target."""
        found = {}
        for folder, folders, files in os.walk(self.path):
            for path in (self.path / folder / name for name in folders + files):
                mode = path.lstat().st_mode
                content = path.read_bytes() if stat.S_ISREG(mode) else None
                found[str(path.relative_to(self.path))] = (
                    mode,
                    path.readlink() if stat.S_ISLNK(mode) else content,
                )
        return found

    def call(self, tool, **args):
        result = self.box.call(tool, args)
        assert all(
            str(self.path.parent) not in item.get("message", "")
            for item in result.get("files", [result])
        )
        return result

    def read(self, path, **args):
        return self.call("file_read", paths=[path], **args)["files"][0]

    def write(self, path, content="new", permanent=False, **item):
        files = [{"path": path, "content": content, **item}]
        return self.call("file_write", files=files, permanent=permanent)["files"][0]

    def delete(self, path, **args):
        return self.call("file_delete", paths=[path], **args)["files"][0]

    def delete_folder(self, path, **args):
        return self.call("directory_delete", paths=[path], **args)["directories"][0]

    def edit(self, path, old, new, replace_all=False, **args):
        edits = [{"old": old, "new": new, "replace_all": replace_all}]
        return self.call("file_edit", path=path, edits=edits, **args)

    def move(self, source, destination):
        return self.call("file_move", source=source, destination=destination)

    def undo(self, path):
        return self.call("file_undo", path=path)

    def listed(self, **args):
        return [entry["path"] for entry in self.call("file_list", **args)["entries"]]

    def found(self, pattern, **args):
        matches = self.call("file_search", pattern=pattern, **args)["matches"]
        return [(match["path"], match["line"], match["text"]) for match in matches]


@pytest.fixture(scope="module")
def new_shop(tmp_path_factory):
    def new_shop():
        path = tmp_path_factory.mktemp("case") / "shop"
        path.mkdir()
        return Shop(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield new_shop


@pytest.fixture
def shop(new_shop):
    return new_shop()
