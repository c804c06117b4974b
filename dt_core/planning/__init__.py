"""An analysis laid out before anything is trained: its subsets, splits, places and permutations."""
