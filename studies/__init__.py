"""Long experiments, run through the library. docs/ has their results."""

# The modules that have `STUDIES`.
GROUPS = ("general", "fate_net", "msnet", "hyperflow", "leaks", "timed", "worth", "accuracy")
