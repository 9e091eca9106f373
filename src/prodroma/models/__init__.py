"""A saved model with its expressions, units and codings, and its use on new people."""
