"""`python -m tosa_lower` is the `tosa-lower` command."""

import sys

from tosa_lower.cli import main

sys.exit(main())
