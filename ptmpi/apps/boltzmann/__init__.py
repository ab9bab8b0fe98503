"""Fitting a fully visible Boltzmann machine to binary data."""
