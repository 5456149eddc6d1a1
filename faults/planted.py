"""Installs the faults that PLANTED_FAULTS names, separated by commas. index.csv lists them.

assay run timm:test_vit --preload faults/planted.py --env PLANTED_FAULTS=gelu_is_tanh_gelu
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from catalogue import FAULTS

_installed = ExitStack()
for _name in os.environ.get("PLANTED_FAULTS", "").split(","):
    if _name not in FAULTS:
        raise ValueError(f"PLANTED_FAULTS has '{_name}', which is none of: {', '.join(FAULTS)}")
    _installed.enter_context(FAULTS[_name]())
