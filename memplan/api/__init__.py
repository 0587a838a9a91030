"""The public functions: they accept paths and keywords, and hand checked values down."""
