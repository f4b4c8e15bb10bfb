"""The Click commands, which parse options, call the library and print its result.

Slow imports are deferred to the command bodies, so that `mal --help` starts quickly.
"""
