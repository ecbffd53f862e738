"""Simulation studies: any trial, over a grid of conditions, with a checkpoint."""

from restrap.studies.loading import load_study
from restrap.studies.performance import StudyPerformance
from restrap.studies.result import StudyResult
from restrap.studies.simulation import study
from restrap.studies.summary import StudySummary

__all__ = ["StudyPerformance", "StudyResult", "StudySummary", "load_study", "study"]
