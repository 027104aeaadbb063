"""``pimae test``, under the name that mmdet3d's users and scripts know."""

import sys

from pimae.cli import main

if __name__ == '__main__':
    sys.exit(main(['test', *sys.argv[1:]]))
