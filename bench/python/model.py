"""A stand-in for a model's decode loop, which keeps the GPU busy and counts its steps."""

import threading
import time

import torch

PRODUCTS = 60
BATCH, WIDTH = 64, 8192  # A product reads 128 MiB of weights: about 47 µs on an H100.


class Model:
    def __init__(self) -> None:
        # The scale keeps the activations from growing or vanishing.
        self.weights = torch.randn(WIDTH, WIDTH, dtype=torch.bfloat16, device="cuda") / WIDTH**0.5
        self.input = torch.randn(BATCH, WIDTH, dtype=torch.bfloat16, device="cuda")
        self.forward()  # cuBLAS cannot initialize during a capture.
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.output = self.forward()
        self.stream = torch.cuda.Stream()
        self.step_ends: list[float] = []

    def forward(self) -> torch.Tensor:
        x = self.input
        for _ in range(PRODUCTS):
            x = x @ self.weights
        return x

    def start(self) -> None:
        self.is_running = True
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()
        time.sleep(0.2)  # Lets the GPU's clocks settle.

    def run(self) -> None:
        with torch.cuda.stream(self.stream):
            while self.is_running:
                self.graph.replay()
                self.stream.synchronize()
                self.step_ends.append(time.monotonic())

    def stop(self) -> None:
        self.is_running = False
        self.thread.join()

    def steps_per_second(self, start: float, end: float) -> float:
        ends = [at for at in self.step_ends if start <= at <= end]
        if len(ends) < 2:
            raise RuntimeError(f"the model finished {len(ends)} steps in {end - start:.2f} s")
        return (len(ends) - 1) / (ends[-1] - ends[0])
