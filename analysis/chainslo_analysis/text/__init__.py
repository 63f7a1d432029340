"""Figures and names as text. It imports only the standard library, so commands start fast."""
