"""A `transformers` Llama of random weights, on the GPU if there is one."""

from collections.abc import Sequence

import torch  # type: ignore[import-not-found]
from engine import BLOCK_TOKENS, VOCABULARY, Array, host_view
from transformers import (  # type: ignore[import-not-found]
    DynamicCache,
    LlamaConfig,
    LlamaForCausalLM,
)

CONFIG = LlamaConfig(
    vocab_size=VOCABULARY,
    hidden_size=512,
    intermediate_size=1024,
    num_hidden_layers=4,
    num_attention_heads=8,
    num_key_value_heads=4,
    # With the default of 0.02, attention is almost uniform and the tokens hardly depend on it.
    initializer_range=0.1,
)
# 64 MiB, which spans at least four chunks of PyTorch's expandable segments.
LAYER_SHAPE = (2, 2048, BLOCK_TOKENS, CONFIG.num_key_value_heads, CONFIG.head_dim)


class Llama:
    def __init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.stream = torch.cuda.current_stream() if self.device == "cuda" else None
        torch.manual_seed(0)  # Every process makes the same weights.
        self.model = LlamaForCausalLM(CONFIG).eval().requires_grad_(False).to(self.device)

    def new_cache(self) -> list[Array]:
        layers = range(CONFIG.num_hidden_layers)
        if self.device == "cuda":
            return [torch.zeros(LAYER_SHAPE, device="cuda") for _ in layers]
        return [torch.from_dlpack(host_view(LAYER_SHAPE)) for _ in layers]

    def forward(self, tokens: list[int], past: Sequence[Array] = ()) -> tuple[Array, list[Array]]:
        # transformers has K and V apart, each with the axes batch, heads, tokens, head size.
        cache = DynamicCache(kv.swapaxes(1, 2)[:, None] for kv in past)
        output = self.model(torch.tensor([tokens], device=self.device), past_key_values=cache)
        present = [torch.cat([each.keys, each.values]).swapaxes(1, 2) for each in cache.layers]
        return output.logits[0, -1], present
