"""Showing radars, recordings and a model's answers in Rerun. Only `drawing` and `layout` import it."""
