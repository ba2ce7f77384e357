"""Noise goes, and failures stay."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testing.npm import project
from toolcall_npm_tool._output import compact, compact_job

real = pytest.mark.needs("npm")


@real
def test_deprecations_are_folded_and_funding_goes(npm, root, registry):
    names = [f"old-{number}" for number in range(12)]
    for name in names:
        registry.publish(name, deprecated="Use something else. " * 5, funding=registry.url)
    project(root, {".npmrc": "fund=true"}, dependencies=dict.fromkeys(names, "*"))
    result = npm("install", max_output_length=300)
    assert result["stderr"] == "npm warn 12 deprecated packages (--loglevel=warn lists them)\n"
    assert "added 12 packages" in result["stdout"]
    assert "fund" not in result["stdout"]
    assert npm("ci --loglevel=warn")["stderr"].count("Use something else.") == 60


@real
def test_a_usage_error_loses_only_the_manual(npm):
    error = npm("ci")["stderr"]
    assert "can only install with an existing" in error
    assert "--install-strategy" not in error
    assert "complete log" not in error
    assert "--install-strategy" in npm("ci --help")["stdout"]


@real
def test_a_conflict_keeps_its_explanation(npm, registry):
    registry.publish("core", "2.0.0")
    registry.publish("core", "1.0.0")
    registry.publish("plugin", peerDependencies={"core": "^2"})
    error = npm("install core@1 plugin")["stderr"]
    assert 'peer core@"^2" from plugin@1.0.0' in error
    assert "--legacy-peer-deps" in error
    assert "_logs" not in error
    assert npm("install core@1 plugin --legacy-peer-deps")["success"]


@real
def test_an_engine_warning_takes_one_line(npm, registry):
    registry.publish("future", engines={"node": ">=999"})
    [line] = npm("install future")["stderr"].splitlines()
    assert "EBADENGINE package: 'future@1.0.0', required: { node: '>=999' }, current:" in line


@real
def test_a_hook_installer_that_insists_gets_a_way_round(npm, root, registry):
    registry.publish("native", scripts={"install": "touch built"})
    (root / ".git/hooks").mkdir(parents=True)
    prepare = "node -e \"fs.writeFileSync('.git/hooks/pre-commit', '')\""
    fields = {"dependencies": {"native": "*"}, "allowScripts": {"native": True}}
    project(root, scripts={"prepare": prepare}, **fields)
    assert "--ignore-scripts" in npm("install")["notes"][-1]
    assert npm("ci --ignore-scripts")["success"]
    assert npm("rebuild")["success"]
    assert (root / "node_modules/native/built").exists()


@real
def test_lefthook_gets_an_empty_configuration_for_an_install_only(npm, root):
    show = 'test -z "$LEFTHOOK_CONFIG" || { cat "$LEFTHOOK_CONFIG"; echo "sync hooks: no hooks"; }'
    project(root, scripts={"prepare": show})
    result = npm("install")
    assert "\n{}\n" in f"\n{result['stdout']}"
    assert "Git hooks were left alone" in result["notes"][0]
    assert npm("run -s prepare")["stdout"] == ""


def test_a_job_loses_the_echo_of_its_script_in_either_form():
    for echo in (
        "\n> a@1.0.0 dev\n> vite\n\n",
        "npm notice run a@1.0.0 dev\nnpm notice run vite\n",
    ):
        assert compact_job(f"{echo}ready\n") == "ready\n"


def test_the_update_notice_goes_and_other_notices_stay():
    update = (
        "npm notice\nnpm notice New major version of npm available! 10.8.2 -> 11.0.0\n"
        "npm notice Changelog: https://github.com/npm/cli/releases/tag/v11.0.0\n"
        "npm notice To update run: npm install -g npm@11.0.0\nnpm notice\n"
    )
    packed = "npm notice\nnpm notice Tarball Contents\n"
    assert compact(packed + update) == packed


LINES = st.one_of(
    st.text(),
    st.builds(
        "{}{}".format,
        st.sampled_from(["npm error", "npm error ", "npm ERR! ", "npm warn ", "deprecated ", "  "]),
        st.sampled_from(["", "Options:", "[x]", "deprecated API", "EBADENGINE }"]) | st.text(),
    ),
)


@pytest.mark.faults
@given(st.lists(LINES).map("\n".join))
def test_unfamiliar_text_is_untouched(text):
    assert compact(text) == text
