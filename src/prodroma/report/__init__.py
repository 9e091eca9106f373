"""Results to HTML, figures and tables. Nothing is computed here."""
