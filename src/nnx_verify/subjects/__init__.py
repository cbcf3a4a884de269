"""Runs the any-module laws on users' own models, and observes them for `diff`.

`api` has `check`, and `laws/` what holds for any module. A law gets a `Specimen`, which has the
models (`builds`), their eager results (`calls`) and their traced operations (`programs`).
"""
