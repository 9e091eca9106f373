"""T1 scans to labels, volumes and grades. It needs the `mri` extra."""
