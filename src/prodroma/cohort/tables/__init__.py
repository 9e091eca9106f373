"""Files to tables of cells. Nothing here knows what a column means."""
