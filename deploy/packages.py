"""Packs one stage of files as an archive, a conda package or a wheel. scripts/package runs it."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import staging
from staging import ROOT

OUTPUT = ROOT / "build" / "packages"
SUMMARY = "Measures how fast language models run on each device, and what limits them"
MOST_WHEEL_BYTES = 100_000_000  # PyPI takes no more.


def version() -> str:
    return subprocess.check_output([ROOT / "build/bin/agent", "--version"], text=True).split()[1]


def as_archive(name: str, stage: Path) -> Path:
    archive = OUTPUT / f"{name}-{version()}-linux-x86_64.tar.gz"
    partial = stage.with_name(archive.name)
    # Most of CUDA's gigabytes are compressed already.
    with tarfile.open(partial, "w:gz", compresslevel=1 if name == "ridgeline-cuda" else 4) as tar:
        tar.add(stage, stage.name, filter=staging.owned_by_root)
    return Path(shutil.move(partial, archive))


def as_conda_package(name: str, stage: Path) -> Path:
    """Adds it to a channel, and returns that."""
    variables = {"NAME": name, "VERSION": version(), "SUMMARY": SUMMARY, "STAGE": str(stage)}
    if name == "ridgeline-cuda":
        variables["CUDA_VERSION"] = staging.cuda_environment().name.removeprefix("cuda-")
    channel, work = OUTPUT / "conda", stage.with_name("channel")
    if channel.exists():
        shutil.copytree(channel, work)
    command = ["rattler-build", "build", "--recipe", str(ROOT / "deploy/conda"), "--test", "skip"]
    subprocess.check_call(
        [*command, "--output-dir", str(work), "--package-format", "conda:3"],
        env=os.environ | {f"RIDGELINE_{key}": value for key, value in variables.items()},
        stdout=sys.stderr,
    )
    for platform in ("linux-64", "noarch"):
        shutil.copytree(work / platform, channel / platform, dirs_exist_ok=True)
    return channel


def remove_links(stage: Path) -> None:
    """A wheel has none. A library takes its own soname, and all that need it ask for that."""
    aliases = {}
    for link in [file for file in (stage / "lib").iterdir() if file.is_symlink()]:
        aliases[link.name] = link.readlink().name
        link.unlink()
    for library in set(aliases.values()):
        file = stage / "lib" / library
        soname = subprocess.check_output(["patchelf", "--print-soname", file], text=True).strip()
        file.rename(file.with_name(soname))
        aliases |= {alias: soname for alias, own in aliases.items() if own == library}
    for file in [*(stage / "lib").iterdir(), *(stage / "bin" / one for one in staging.PROGRAMS)]:
        for name in subprocess.check_output(
            ["patchelf", "--print-needed", file], text=True
        ).split():
            if aliases.get(name, name) != name:
                subprocess.check_call(["patchelf", "--replace-needed", name, aliases[name], file])


def as_wheel(name: str, stage: Path) -> Path:
    remove_links(stage)
    shutil.copy(ROOT / "deploy/wheel/__init__.py", stage)
    info = stage.with_name(f"{name}-{version()}.dist-info")
    shutil.copytree(ROOT / "deploy/wheel/dist-info", info)
    metadata = (info / "METADATA").read_text().format(version=version(), summary=SUMMARY)
    (info / "METADATA").write_text(metadata + (ROOT / "README.md").read_text())
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_output(["wheel", "pack", "--dest-dir", folder, stage.parent])
        (wheel,) = Path(folder).iterdir()
        if (size := wheel.stat().st_size) > MOST_WHEEL_BYTES:
            sys.exit(f"error: the wheel has {size:,} bytes, and may have {MOST_WHEEL_BYTES:,}")
        return Path(shutil.move(wheel, OUTPUT / wheel.name))


def main() -> None:
    form, name = sys.argv[1:]
    OUTPUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage = Path(folder) / "ridgeline"
        if name == "ridgeline":
            staging.install(staging.PROGRAMS, stage)
        elif name == "ridgeline-torch":
            staging.install_torch_runner(stage)
        else:
            staging.install_cuda_runner(stage, in_conda=form == "conda")
        pack = {"archive": as_archive, "conda": as_conda_package, "wheel": as_wheel}[form]
        print(pack(name, stage))


if __name__ == "__main__":
    main()
