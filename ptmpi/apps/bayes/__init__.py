"""Posteriors and evidence."""
