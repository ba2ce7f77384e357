"""The text of the macOS profile. On macOS, the other modules run real programs under it."""

from toolcall_command_executor._sandbox.launch import Access
from toolcall_command_executor._sandbox.seatbelt_profile import profile


def rules(**access):
    return profile(Access(**{"root": "/u/shop", **access}), "/scratch").split("\n")


def position(lines, *parts):
    (found,) = [n for n, line in enumerate(lines) if all(part in line for part in parts)]
    return found


def test_everything_is_denied_but_the_project_and_the_private_folder():
    lines = rules(read=["/u/tools"])
    assert lines[:2] == ["(version 1)", "(deny default)"]
    writable = [line for line in lines if line.startswith("(allow") and "file-write*" in line]
    assert [line.split('"')[1] for line in writable[1:]] == ["/scratch", "/u/shop"]
    assert "/T/tmp" in writable[0]
    assert position(lines, "(allow file-read* ", '"/u/tools"')


def test_sockets_are_reachable_only_where_files_are_writable():
    outbound = [line.split('"')[1] for line in rules(read=["/u/x"]) if "network-outbound" in line]
    assert outbound == ["*:*", "/private/var/run/mDNSResponder", "/scratch", "/u/shop"]


def test_a_protected_path_and_the_folders_above_it_stay_in_place():
    lines = rules(protected=["/u/shop/a/.git"])
    allowed = position(lines, "(allow", "file-write*", '"/u/shop"')
    assert position(lines, '(deny file-write* file-link (subpath "/u/shop/a/.git"))') > allowed
    assert position(lines, '(deny file-write-unlink (literal "/u/shop/a"))') > allowed


def test_a_read_only_root_stays_so_inside_a_writable_folder():
    lines = rules(root_writable=False, write=["/u"])
    assert position(lines, "(deny file-write* ", '"/u/shop"') > position(lines, "(allow", '"/u"')


def test_a_cache_is_open_inside_the_closed_folder_of_all_caches():
    lines = rules(write=["/u/caches/ours"], hidden=["/u/caches"])
    after = lines[position(lines, "(deny file-read-data", '"/u/caches"') + 1]
    assert after.startswith("(allow")
    assert '"/u/caches/ours"' in after


def test_a_project_and_its_read_paths_are_open_inside_a_closed_folder():
    hidden = ["/brew/var/www/state", "/brew/var"]
    lines = rules(root="/brew/var/www", read=["/brew/var/lib"], hidden=hidden)
    after = lines[position(lines, "(deny file-read-data", '"/brew/var"') :]
    assert position(after, "(allow", "file-read-data", '"/brew/var/lib"')
    opened = position(after, "(allow", "file-write*", '"/brew/var/www"')
    assert position(after, "(deny file-read-data", '"/brew/var/www/state"') > opened


def test_a_path_stays_text():
    text = "\n".join(rules(root='/u/a\\")) (allow default) ; é'))
    assert '(subpath "/u/a\\\\\\")) (allow default) ; é"))' in text
