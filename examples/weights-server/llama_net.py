"""A `transformers` Llama, which runs wherever its weights are."""

from pathlib import Path

import memlane
import torch  # type: ignore[import-not-found]
from transformers import LlamaConfig, LlamaForCausalLM  # type: ignore[import-not-found]

CONFIG = LlamaConfig(
    vocab_size=1000,
    hidden_size=2048,
    intermediate_size=4096,
    num_hidden_layers=4,
    num_attention_heads=16,
    tie_word_embeddings=True,
)


def save_random(folder: Path, seed: int) -> None:
    torch.manual_seed(seed)
    LlamaForCausalLM(CONFIG).to(torch.bfloat16).save_pretrained(folder, max_shard_size="100MB")


class Model:
    def __init__(self, weights: memlane.TensorSet) -> None:
        state = memlane.torch.state_dict(weights)
        # A checkpoint has tied weights only once.
        state["lm_head.weight"] = state["model.embed_tokens.weight"]
        self.device = state["lm_head.weight"].device
        with torch.device("meta"):
            self.llama = LlamaForCausalLM(CONFIG).eval().requires_grad_(False)
        self.llama.load_state_dict(state, assign=True)
        # The rotary frequencies are computed, so they are in no checkpoint.
        self.llama.model.rotary_emb = type(self.llama.model.rotary_emb)(CONFIG).to(self.device)

    def __call__(self, tokens: list[int]) -> list[float]:
        return list(self.llama(torch.tensor([tokens], device=self.device)).logits[0, -1].tolist())
