"""Simulation studies: any trial, over a grid of conditions, with a checkpoint."""

from restrap.studies.conduct import study
from restrap.studies.result import StudyResult
from restrap.studies.summary import StudySummary

__all__ = ["StudyResult", "StudySummary", "study"]
