"""Makes the bundle: all that the check needs besides PyTorch, a compiler and CMake."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from staging import ENVIRONMENT, ROOT, install, owned_by_root

from gpu_check.run import BUNDLE, FOLDER

MOST_BYTES = 55_000_000
SOURCES = ["cmake", "deploy/gpu_check", "measure", "model", "platform/process", "runner"]
SOURCES += ["scripts/gpu-check"]
# What runner/ needs, in a folder of its own so that the runner loads no other library from it.
SDK = [
    "include/ggml.h",
    "lib/libggml-base.so",
    "lib/libggml-base.so.0",
    "include/nlohmann",
    "share/cmake/nlohmann_json",
    "include/pcre2.h",
    "lib/libpcre2-8.so",
    "lib/libpcre2-8.so.0",
    "include/utf8proc.h",
    "lib/libutf8proc.so",
    "lib/libutf8proc.so.3",
]


def copy(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name)
        else:
            shutil.copy(source / name, target / name)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        stage = Path(folder) / FOLDER
        install(["coordinator", "agent", "runner-ggml"], stage)
        copy(SOURCES, ROOT, stage)
        copy(SDK, ENVIRONMENT, stage / "sdk")
        plain = Path(folder) / "bundle.tar"
        with tarfile.open(plain, "w") as tar:
            tar.add(stage, stage.name, filter=owned_by_root)
        subprocess.check_call(["xz", "--threads=0", "-4", plain])
        packed = plain.with_suffix(".tar.xz")
        size = packed.stat().st_size
        if size > MOST_BYTES:
            raise SystemExit(f"error: the bundle has {size:,} bytes, and may have {MOST_BYTES:,}")
        BUNDLE.parent.mkdir(exist_ok=True)
        packed.rename(BUNDLE)
    print(f"{BUNDLE} ({size / 1e6:.0f} MB)")


if __name__ == "__main__":
    main()
