"""Build with: sphinx-build -W docs build/docs"""

import restrap

project = "restrap"
author = "The restrap developers"
release = restrap.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False

html_theme = "alabaster"
html_theme_options = {"page_width": "1100px", "description": restrap.__doc__.splitlines()[0]}
html_show_copyright = False
