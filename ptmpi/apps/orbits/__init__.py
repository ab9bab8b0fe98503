"""Flows and maps, and their periodic orbits."""
