"""Where features lie. Each space cuts a sample into places, and writes and draws a value for each."""
