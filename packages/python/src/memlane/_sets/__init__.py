"""Tensor sets: any number of named tensors under one key."""
