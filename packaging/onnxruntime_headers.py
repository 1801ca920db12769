"""Gets the two headers of ONNX Runtime that the provider is built with, from conda-forge.

ONNX Runtime's wheels have none. They go to build/onnxruntime, where ./configure looks.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

# The headers are the same on every platform.
PACKAGE, PLATFORM = "onnxruntime-cpp ==1.24.2 *cpu", "linux-64"
HEADERS = "onnxruntime_c_api.h", "onnxruntime_ep_c_api.h"
FOLDER = Path(__file__).resolve().parents[1] / "build/onnxruntime"


async def download(scratch: Path) -> None:
    from rattler import Gateway, install

    gateway = Gateway(cache_dir=scratch / "index")
    [records] = await gateway.query(["conda-forge"], [PLATFORM], [PACKAGE], recursive=False)
    prefix = scratch / "prefix"
    await install(records[:1], prefix, cache_dir=scratch / "packages", show_progress=False)
    FOLDER.mkdir(parents=True, exist_ok=True)
    # The first one last, since configure takes it to mean that all are there.
    for name in reversed(HEADERS):
        shutil.copy(prefix / "include/onnxruntime/core/session" / name, FOLDER)


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(download(Path(folder)))
    except Exception as error:  # rattler's have no common base
        sys.exit(f"cannot get ONNX Runtime's headers from conda-forge: {error}")
