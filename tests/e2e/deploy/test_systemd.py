"""The archive's services under a real systemd: Debian 12 in QEMU, with no network."""

import shutil
from pathlib import Path

from conftest import ROOT
from tools import package, place_engine, require, run


def base_system():
    folder = ROOT / "build/debian"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        packages = "--include=systemd,systemd-sysv,udev,linux-image-cloud-amd64"
        run("unshare", "--mount", "debootstrap", "--variant=minbase", packages, "bookworm", partial)
        partial.rename(folder)
    return folder


def test_the_services_install_work_restart_and_go(tmp_path):
    programs = ["qemu-system-x86_64", "debootstrap", "mke2fs"]
    require(programs, "qemu-system-x86 debootstrap e2fsprogs")
    system, disk = tmp_path / "system", tmp_path / "disk"
    run("cp", "-a", base_system(), system)
    for name in ("ridgeline", "ridgeline-torch"):
        run("tar", "-C", system / "opt", "-xf", package("archive", name))
    place_engine(system / "opt/engine")
    shutil.copy(Path(__file__).with_name("in-guest"), system)
    (system / "etc/hostname").write_text("guest\n")
    run("mke2fs", "-q", "-t", "ext4", "-d", system, disk, "4G")
    (kernel,) = system.glob("boot/vmlinuz-*")
    boot = "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 systemd.run=/in-guest"
    boot += " systemd.run_success_action=poweroff systemd.run_failure_action=poweroff"
    console = run(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max"),
        *("-m", "4G", "-smp", "2", "-nic", "none", "-nographic", "-no-reboot"),
        *("-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"),
        *("-device", "nvme,drive=disk,serial=1", "-kernel", kernel, "-append", boot),
        input="",
        errors="replace",
        timeout=3600,
    )
    print(console)
    disk.unlink()
    shutil.rmtree(system)
    assert "\nEvery step passed" in console
