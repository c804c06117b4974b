"""Representational similarity analysis: which description of the stimuli has the data's geometry."""
