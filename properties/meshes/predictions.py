"""What the known failures on meshes need in their expressions."""

from dataclasses import replace  # noqa: F401

from nnx_verify.flax_api import since  # noqa: F401
