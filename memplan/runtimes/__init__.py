"""What a runtime adds to a model's plan: scratch, its own placement and its structures."""
