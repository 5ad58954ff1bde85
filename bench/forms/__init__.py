"""Importing this fills FORMS."""

from bench.form import FORMS
from bench.forms import arithmetic, geometry, quantization, sound, writes

__all__ = ["FORMS", "arithmetic", "geometry", "quantization", "sound", "writes"]
