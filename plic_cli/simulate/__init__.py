"""Scenes whose classes are known."""

from plic_cli.simulate.potts import noisy_classes, potts_field

__all__ = ["noisy_classes", "potts_field"]
