import pytest

# src/ links to properties/ and strategies/, which would otherwise be collected twice.
collect_ignore = ["src"]
pytest_plugins = ["pytester"]


def pytest_configure(config: pytest.Config) -> None:
    # Not in `addopts`, where pytest-cov would take a run without workers for one with them.
    if config.getoption("dist", None) == "load":
        config.option.dist = "worksteal"
