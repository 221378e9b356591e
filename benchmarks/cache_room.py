"""Whether the size of the KV cache changes a Vulkan decode step at one context."""

import subprocess

from harness.programs import ROOT

subprocess.check_call([ROOT / "scripts/build", "cache_room"])
subprocess.check_call([ROOT / "build/benchmarks/cache_room"])
