"""``pimae prepare rgbd``: a folder of colour and depth images becomes an indoor set."""

from pimae.prepare.rgbd.convert import prepare_rgbd
from pimae.prepare.rgbd.options import Options

__all__ = ['Options', 'prepare_rgbd']
