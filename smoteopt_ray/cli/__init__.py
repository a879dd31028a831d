"""The `smoteopt` command: parse, call, print. Heavy modules are imported inside commands."""

from smoteopt_ray.cli.process import main

__all__ = ["main"]
