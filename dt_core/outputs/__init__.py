"""What results are made of: tables, images and figures, with typed facts beside them."""
