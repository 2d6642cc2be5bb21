"""Importing this registers the operations as `torch.ops.quern.*`, which `torch.compile` can trace.

They have no gradients: a call raises if an input needs one.
"""

from quern._descriptions import DESCRIPTIONS
from quern._torch_drop_in import scaled_dot_product_attention
from quern._torch_library import register

__all__ = ["scaled_dot_product_attention"]

for _operation in DESCRIPTIONS.values():
    register(_operation)
