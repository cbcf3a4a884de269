import json
import shlex

import pytest

LAWS = """
from hypothesis import strategies as st
from nnx_verify.plugin.declarations import law

@law(st.integers(0, 99), st.sampled_from(["it's", "b"]))
def test_small(n, text):
    "Numbers are small."
    assert n < 10

@law(each=["x", "y"])
def test_named(name):
    "Names are names."
"""


def test_another_project_is_left_alone(pytester):
    pytester.makepyfile(
        """
        import os, sys

        def test_nothing_is_loaded():
            assert not {"jax", "flax", "hypothesis", "numpy"} & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("-p", "no:hypothesispytest", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=1, warnings=0)


def test_the_replay_command_reproduces_the_failure(pytester):
    pytester.makepyfile(test_topic=LAWS)
    first = pytester.runpytest()
    first.assert_outcomes(passed=2, failed=1)
    command = next(line for line in first.outlines if line.startswith("Replay: "))
    options = shlex.split(command)[4:]
    assert options == ["--nnx-law", "topic.small", "--nnx-case", 'n=10, text="it\'s"']
    pytester.runpytest(*options).assert_outcomes(failed=1, deselected=2)
    pytester.runpytest(*options[:3], "n=9, text=''").assert_outcomes(passed=1, deselected=2)


def test_patterns_select_by_id(pytester):
    pytester.makepyfile(test_topic=LAWS)
    pytester.runpytest("--nnx-law", "topic.named[x]").assert_outcomes(passed=1, deselected=2)
    pytester.runpytest("--nnx-law", "*.named*").assert_outcomes(passed=2, deselected=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nnx-case", "n=1"], "*--nnx-case needs --nnx-law*"),
        (
            ["--nnx-law", "topic.small", "--nnx-case", "n=("],
            "*--nnx-case*not a case of topic.small*",
        ),
        (["--nnx-law", "topic.small", "--nnx-case", "m=1"], "*--nnx-case*takes n, text*"),
        (["--nnx-flax-config", "nnx_no_such=1"], "*no config flag 'nnx_no_such'*"),
        (["--nnx-flax-config", "flax_profile=maybe"], "*takes true or false*"),
        (["--nnx-flax-config", "flax_profile=7"], "*takes true or false*"),
    ],
)
def test_wrong_usage_is_named(pytester, options, message):
    pytester.makepyfile(test_topic=LAWS)
    result = pytester.runpytest(*options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


def test_flags_are_recorded_in_one_spelling(pytester):
    pytester.makepyfile(test_topic=LAWS)
    flags = ["--nnx-flax-config=flax_profile=false", "--nnx-flax-config=flax_profile = True"]
    pytester.runpytest("--nnx-record=events", "--collect-only", *flags)
    first = json.loads((pytester.path / "events").read_text().splitlines()[0])
    assert first["settings"]["nnx-flax-config"] == ["flax_profile=true"]
