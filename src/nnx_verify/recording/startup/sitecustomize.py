"""Python imports this at start-up, since its folder is first on PYTHONPATH."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

sys.path.remove(os.path.dirname(__file__))
if sys.version_info >= (3, 11):  # noqa: UP036  (the program may start any Python)
    import_module("nnx_verify.recording.start").start()
ours = sys.modules.pop(__name__)
if find_spec(__name__):  # the one that this hides
    import_module(__name__)
sys.modules.setdefault(__name__, ours)
