"""Encoding models: ridge regressions from descriptions of the stimuli to the data, or back."""
