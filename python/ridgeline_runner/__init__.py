"""Makes a class an engine that Ridgeline can benchmark: subclass `Runner`, and call `serve`."""

from ridgeline_runner.protocol import serve
from ridgeline_runner.runner import Device, Placement, Runner, Setup, Tensor, Unsupported

__all__ = ["Device", "Placement", "Runner", "Setup", "Tensor", "Unsupported", "serve"]
