"""Where and when: feature sets, the tuned ways to fit many at once, and tests over a whole map."""
