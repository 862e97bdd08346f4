"""One process prefills each prompt and puts its KV blocks into a second, which decodes."""

from __future__ import annotations

import argparse
import multiprocessing
import random
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from multiprocessing.connection import Connection

import memlane
from engine import VOCABULARY, Engine, Model, block_count

PROMPT_LENGTHS = (50, 90, 100)
NEW_TOKENS = 16


def load_model(name: str) -> Model:
    if name == "llama":
        from llama import Llama

        return Llama()
    from numpy_model import NumpyModel

    return NumpyModel()


def blocks_of(layers: Iterable[object]) -> memlane.Blocks:
    """Block `i` of the result is block `i` of every layer."""
    return memlane.stack_blocks([memlane.blocks(layer, axis=1) for layer in layers])


def prefill(
    model: Model, prompts: list[list[int]], decoder: Connection[int, list[int]]
) -> list[list[int]]:
    """Runs in the first process. Returns the tokens that the decoder made for each prompt."""
    engine, answers = Engine(model), []
    with ExitStack() as opened:
        # One-time setup: open the decoder's cache, and create a mem list of each side's blocks.
        keys = decoder.recv_bytes().decode().split()
        signal, *layers = [opened.enter_context(memlane.open(key)) for key in keys]
        local = memlane.create_local_mem_list(blocks_of(engine.cache))
        remote = memlane.create_remote_mem_list(blocks_of(layer.tensor() for layer in layers))
        arrivals = signal.counter(0)
        print(f"The decoder has {layers[0].nbytes >> 10} KiB of {layers[0].type} memory per layer")

        for prompt in prompts:
            decoder.send(len(prompt))
            our_blocks, their_blocks = engine.free_blocks(len(prompt)), decoder.recv()
            logits = engine.step(our_blocks, 0, prompt)
            # On a GPU this is queued behind the model's kernels, and returns at once.
            transfer = memlane.put(
                local,
                remote,
                local_indices=our_blocks,
                remote_indices=their_blocks,
                notify=arrivals,
                stream=model.stream,
            )
            decoder.send(int(logits.argmax()))
            transfer.wait()  # Only now may our blocks be reused.
            answers.append(decoder.recv())
    decoder.send(0)  # No more prompts.
    return answers


def decode(model_name: str, prefiller: Connection[list[int], int]) -> None:
    """Runs in the second process, which never sees a prompt: only its KV and the token after it."""
    engine = Engine(load_model(model_name))
    signal = memlane.allocate(8, type="host")
    arrivals = signal.counter(0)
    keys = [memlane.share(each).key for each in [signal, *engine.cache]]
    prefiller.send_bytes(" ".join(keys).encode())

    for count, length in enumerate(iter(prefiller.recv, 0), start=1):
        blocks = engine.free_blocks(length + NEW_TOKENS)
        prefiller.send(blocks[: block_count(length)])
        tokens = [prefiller.recv()]
        arrivals.wait(count, timeout=60)
        for start in range(length, length + NEW_TOKENS - 1):
            tokens.append(int(engine.step(blocks, start, tokens[-1:]).argmax()))
        prefiller.send(tokens)


def generate_alone(model: Model, prompt: list[int]) -> list[int]:
    """The reference: one process and no KV cache, so every step reads the whole text again."""
    tokens: list[int] = []
    while len(tokens) < NEW_TOKENS:
        logits, _ = model.forward(prompt + tokens)
        tokens.append(int(logits.argmax()))
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["llama", "numpy"])
    name = parser.parse_args().model

    spawn = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    our_end, their_end = spawn.Pipe()
    decoder = spawn.Process(target=decode, args=(name, their_end), daemon=True)
    decoder.start()
    their_end.close()  # So that `recv` fails if the decoder dies.

    model = load_model(name)
    prompts = [random.Random(n).choices(range(VOCABULARY), k=n) for n in PROMPT_LENGTHS]
    answers = prefill(model, prompts, our_end)
    decoder.join()

    expected = [generate_alone(model, prompt) for prompt in prompts]
    for prompt, answer, alone in zip(prompts, answers, expected):
        print(f"A prompt of {len(prompt)} tokens\n  handed off: {answer}\n  alone:      {alone}")
    if answers != expected:
        sys.exit("The tokens differ")
    print("The tokens are the same")


if __name__ == "__main__":
    main()
