"""The results that the specification allows, where it allows more than one."""
