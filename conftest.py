# src/ links to properties/ and strategies/, which would otherwise be collected twice.
collect_ignore = ["src"]
pytest_plugins = ["pytester"]
