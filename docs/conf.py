"""Sphinx settings."""

import logging

# Sphinx would print what these libraries log while they are imported.
for library in ("arviz", "pytensor"):
    logging.getLogger(library).propagate = False

project = "pymc-strongrs"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_ivar = True
