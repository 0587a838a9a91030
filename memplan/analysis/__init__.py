"""Facts about a problem or a plan that need no solver."""
