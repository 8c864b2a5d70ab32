"""The vendor's converters: scripts for Khadas's three toolkits, and a driver for acuitylite."""

from pipeline.targets.acuity.conversion import check
from pipeline.targets.acuity.scripts import write_scripts

__all__ = ["check", "write_scripts"]
