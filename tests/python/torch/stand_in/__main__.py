"""Usage: python -m tests.python.torch.stand_in BUILD_DIR COMMAND [ARGUMENT...]

Runs the command over the stand-in, with no checker.
"""

import os
import sys

from . import environment

if len(sys.argv) < 3:
    sys.exit(__doc__)
os.execvpe(sys.argv[2], sys.argv[2:], os.environ | environment(sys.argv[1], watched=False))
