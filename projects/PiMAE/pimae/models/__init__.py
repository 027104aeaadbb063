"""Registered models. Importing the package registers them all."""

from pimae.models import backbones, heads, losses, necks, preprocessors, tasks

__all__ = ['backbones', 'heads', 'losses', 'necks', 'preprocessors', 'tasks']
