"""A run directory or a results table as HTML, figures and LaTeX."""
