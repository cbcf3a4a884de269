"""What the known failures on meshes need in their expressions."""

from dataclasses import replace  # noqa: F401
