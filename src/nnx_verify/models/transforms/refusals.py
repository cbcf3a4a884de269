"""The words in which Flax, or JAX on its behalf, turns a call down."""

ALIASING = "(?i)alias|duplicate|shared|the same"
CHANGED_CARRY = "|".join(
    [
        "Carry references must be the same",
        "Variable identity must be preserved",
        "the same reference and pytree structure",
        "carry output must have the same pytree structure",
        "^pytree structure error",
        "^Mismatch custom (dataclass )?node data",
    ]
)
