"""Renders pages as lines of terminal text."""
