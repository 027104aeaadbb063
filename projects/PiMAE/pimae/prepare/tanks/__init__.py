"""``pimae prepare tanks``: each photograph of Tanks and Temples with the points that it sees."""

from pimae.prepare.tanks.convert import prepare_tanks

__all__ = ['prepare_tanks']
