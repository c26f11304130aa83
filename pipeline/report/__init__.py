"""report.html: one file that opens offline, for someone who did not train the model."""

from pipeline.report.pages import write_comparison_report, write_run_report

__all__ = ["write_comparison_report", "write_run_report"]
