"""The grid of pairs × methods × seeds: planned, checked, trained and stored."""

from mordjax.study.options import plan_study
from mordjax.study.pairs import list_pairs
from mordjax.study.runner import run_plan, run_plans, run_study

__all__ = ["list_pairs", "plan_study", "run_plan", "run_plans", "run_study"]
