"""What each kernel takes from the arena, and what it cannot run."""
