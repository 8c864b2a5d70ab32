"""The vendor's converters: scripts for Khadas's three toolkits, and a driver for acuitylite."""

from pipeline.toolkits.conversion import check
from pipeline.toolkits.scripts import write_scripts

__all__ = ["check", "write_scripts"]
