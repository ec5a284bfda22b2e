"""Families of candidate terms."""
