"""`python -m untaken app:handle`: the command that `untaken replay` and `untaken blame` start."""

import sys

from untaken._replay.runner import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
