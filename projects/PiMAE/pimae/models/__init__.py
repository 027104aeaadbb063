"""Registered models. Importing the package registers them all."""

from pimae.models import backbones, completion, heads, losses, necks, preprocessors, tasks

__all__ = ['backbones', 'completion', 'heads', 'losses', 'necks', 'preprocessors', 'tasks']
