"""The graph that users build, with its edits, checks and shape inference."""
