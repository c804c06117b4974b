"""A file for each step: those of `data.prepare`, done once, and those of `analysis.steps`, fitted in each split."""
