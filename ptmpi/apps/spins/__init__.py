"""Spin systems: thermodynamics, and ground states as max-cut and QUBO."""
