"""One module for each command, with a function `command` and a list `EXAMPLES`.

`memplan --help` imports them all, so each imports the library inside its function.
"""
