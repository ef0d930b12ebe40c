"""The output folder: its records, locks and tables."""
