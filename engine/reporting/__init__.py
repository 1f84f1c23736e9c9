"""Presents results for the app, the commands, the exports and the report.

A *page* is a sequence of blocks (headings, paragraphs, tables and charts), which blocks.py defines. A `fit` is one
clustering, and text for users calls a cluster a *group*.
"""
