"""Importing this registers the operations as `torch.ops.quern.*`, which `torch.compile` can trace.

All but paged attention have derivatives of every order, in reverse mode.
"""

import torch.compiler.config

from quern import __version__
from quern._descriptions import DESCRIPTIONS
from quern._torch_drop_in import scaled_dot_product_attention
from quern._torch_library import register

__all__ = ["scaled_dot_product_attention"]

for _operation in DESCRIPTIONS.values():
    register(_operation)

# torch.compile's cache on disk knows an operator only by its name, and would go on serving what
# another release's defaults and rules had made of a call.
torch.compiler.config.cache_key_tag += f" quern {__version__}"
