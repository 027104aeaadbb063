"""``pimae train``, under the name that mmdet3d's users and scripts know."""

import sys

from pimae.cli import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
