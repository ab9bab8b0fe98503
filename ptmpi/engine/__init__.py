"""The tempering loop and all that it needs. It knows no application."""
