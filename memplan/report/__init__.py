"""A verified plan as something to read or to compile: pictures, a page and a C header."""
