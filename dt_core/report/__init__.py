"""Pages and figures, made from result tables and the resolved job alone."""
