"""Builds and runs jobs in a browser. `server` has DTGui; importing it, `page` or `forms` loads NiceGUI."""
