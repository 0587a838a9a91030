"""What firmware builds with: the model as a C array, its header, and the CMake package."""
