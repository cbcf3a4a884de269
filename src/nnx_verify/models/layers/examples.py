"""One fixed, typical case of each layer. They share their shapes, and so their compilations."""

from dataclasses import dataclass, replace

from nnx_verify.flax_api import groups_query_heads
from nnx_verify.models.layers.case import LayerCase
from nnx_verify.models.layers.data import IndexArray, NoiseArray

ROWS, SEQUENCES = NoiseArray((2, 4)), NoiseArray((2, 3, 4))
SQUARE = {"in_features": 4, "out_features": 4}
CELL = {"in_features": 4, "hidden_features": 4}
NORM = {"num_features": 4}
PLAIN_LINEAR = LayerCase("Linear", SQUARE, (ROWS,))
PLAIN_RNN = LayerCase("RNN", {"cell": LayerCase("SimpleCell", CELL)}, (SEQUENCES,))

EXAMPLES = {
    case.name: case
    for case in [
        PLAIN_LINEAR,
        LayerCase("LinearGeneral", SQUARE, (ROWS,)),
        LayerCase(
            "Einsum",
            {"einsum_str": "ab,bc->ac", "kernel_shape": (4, 4), "bias_shape": (4,)},
            (ROWS,),
        ),
        LayerCase("Conv", SQUARE | {"kernel_size": 2}, (SEQUENCES,)),
        LayerCase("ConvTranspose", SQUARE | {"kernel_size": 2}, (SEQUENCES,)),
        LayerCase("Embed", {"num_embeddings": 4, "features": 4}, (IndexArray((2,), 0, 3),)),
        LayerCase("LoRA", SQUARE | {"lora_rank": 4}, (ROWS,)),
        LayerCase("LoRALinear", SQUARE | {"lora_rank": 4}, (ROWS,)),
        LayerCase("BatchNorm", NORM, (SEQUENCES,)),
        LayerCase("LayerNorm", NORM, (SEQUENCES,)),
        LayerCase("RMSNorm", NORM, (SEQUENCES,)),
        LayerCase("GroupNorm", NORM | {"num_groups": 2}, (SEQUENCES,)),
        LayerCase("InstanceNorm", NORM, (SEQUENCES,)),
        LayerCase("WeightNorm", {"layer_instance": PLAIN_LINEAR}, (ROWS,)),
        LayerCase("SpectralNorm", {"layer_instance": PLAIN_LINEAR}, (ROWS,)),
        LayerCase("Dropout", {"rate": 0.5, "rngs": "Rngs"}, (SEQUENCES,)),
        LayerCase("PReLU", {}, (ROWS,)),
        LayerCase(
            "MultiHeadAttention", {"num_heads": 2, "in_features": 4, "decode": False}, (SEQUENCES,)
        ),
        LayerCase("RoPE", {"embedding_size": 4, "max_seq_len": 3}, (SEQUENCES,)),
        LayerCase("SimpleCell", CELL, (ROWS, ROWS)),
        LayerCase("GRUCell", CELL, (ROWS, ROWS)),
        LayerCase("LSTMCell", CELL, ((ROWS, ROWS), ROWS)),
        LayerCase("OptimizedLSTMCell", CELL, ((ROWS, ROWS), ROWS)),
        PLAIN_RNN,
        LayerCase(
            "Bidirectional", {"forward_rnn": PLAIN_RNN, "backward_rnn": PLAIN_RNN}, (SEQUENCES,)
        ),
    ]
}

# Options that change which Variables a layer holds, or which keys it draws.
VARIANTS = [
    *(
        EXAMPLES[name].but(use_bias=False)
        for name in ("Linear", "LinearGeneral", "Conv", "ConvTranspose", "MultiHeadAttention")
    ),
    *(
        EXAMPLES[name].but(use_bias=False, use_scale=False)
        for name in ("BatchNorm", "LayerNorm", "GroupNorm", "InstanceNorm")
    ),
    EXAMPLES["Einsum"].but(bias_shape=None),
    EXAMPLES["RMSNorm"].but(use_scale=False),
    EXAMPLES["WeightNorm"].but(use_scale=False),
    EXAMPLES["BatchNorm"].but(param_dtype="bfloat16"),
    EXAMPLES["LoRA"].but(base_module=PLAIN_LINEAR),
    EXAMPLES["Dropout"].but(rngs=None),
    EXAMPLES["Dropout"].but(rate=0.0),
    EXAMPLES["MultiHeadAttention"].but(dropout_rate=0.5, deterministic=False),
    EXAMPLES["MultiHeadAttention"].but(normalize_qk=True),
    EXAMPLES["RNN"].but(rngs="Rngs"),
    EXAMPLES["Bidirectional"].but(rngs="Rngs"),
]


def routes(name: str) -> list[LayerCase]:
    """Cases that between them reach each matrix product and each promotion in a layer."""
    if name.startswith("dot_product_attention"):
        query, grouped = NoiseArray((3, 2, 4)), NoiseArray((3, 1 if groups_query_heads() else 2, 4))
        count, rope = 2 if name.endswith("weights") else 3, {"rope": EXAMPLES["RoPE"]}
        own = {"dropout_rate": 0.5, "deterministic": True}  # Flax's arithmetic, and not JAX's
        return [
            LayerCase(
                name, {}, (query, key, key)[:count], keywords | (rope if "rope" in name else {})
            )
            for key, keywords in [(query, own), (grouped, own), (query, {})]
        ]
    case = EXAMPLES[name]
    return {
        "Embed": [case, replace(case, method="attend", inputs=(ROWS,))],
        "PReLU": [case.but(dtype="float32")],
        "MultiHeadAttention": [case.but(normalize_qk=True).called_with(sow_weights=True), case],
    }.get(name, [case])


@dataclass(frozen=True)
class TypicalCall:
    """Lets a recipe ask for the typical case of a layer or an attention function."""

    name: str

    @property
    def case(self) -> LayerCase:
        return EXAMPLES.get(self.name) or routes(self.name)[-1]
