"""What the columns of a table mean: known studies as data, and any other table by its headers."""
