"""What memlane has for PyTorch alone. Nothing else imports PyTorch."""

from ._payloads import as_tensor
from ._pool import empty_cache, pool
from ._state_dict import state_dict

__all__ = ["as_tensor", "empty_cache", "pool", "state_dict"]
