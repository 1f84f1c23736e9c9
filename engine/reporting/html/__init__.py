"""Renders pages as HTML and charts as SVG."""
