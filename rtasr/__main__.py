import sys

from rtasr.cli import main

sys.exit(main())
