"""Random graphs for a backend, and the shrinking of those on which it fails.

`campaign` joins the parts. `drawing` grows a graph from the `steps`, `shrinking` makes a failing
one small with `cutting` and `cropping`, and `findings` groups and saves the results.
"""
