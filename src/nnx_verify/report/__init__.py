"""Findings, their comparison, and the renderers."""
