"""Accept-reject sampling of a density of one variable."""
