"""Progress, text and figures. Only the coordinator imports them."""
