"""Bundled studies, system presets, two data sets, and the figures that the papers print."""
