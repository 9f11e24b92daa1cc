"""Negatives, moves, their losses, the curriculum, the prior and the decoder, in plain PyTorch.

`Debiaser` puts them to work in any training loop; see docs/own_loop.md.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
