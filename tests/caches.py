"""Importing this keeps the caches under build/, apart from the user's own."""

import os
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / "build" / "cache"
os.environ["CLONX_CACHE_DIR"] = str(CACHE / "clonx")
os.environ.pop("CLONX_CACHE_MB", None)
os.environ.setdefault("POCL_CACHE_DIR", str(CACHE / "pocl"))
