"""Runs the any-module laws on users' own models, and observes them for `diff`.

`api` has `check` and `laws_for`, and `suite` is what `--subjects FILE.py` runs in each target.
pytest loads `options` in every project, so neither it nor this file may import JAX.
"""
