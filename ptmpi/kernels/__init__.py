"""Compiled building blocks shared by every application."""
