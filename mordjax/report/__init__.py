"""A study's folder, and the statistics, tables, figures and page made from it. Nothing here needs JAX."""

from mordjax.report.headline import Published, label_table, protocol_table
from mordjax.report.page import write_report
from mordjax.report.results import Results, load_results

__all__ = ["Published", "Results", "label_table", "load_results", "protocol_table", "write_report"]
