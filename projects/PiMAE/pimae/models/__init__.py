"""Registered models. Importing the package registers them all."""

from pimae.models import backbones, heads, necks, preprocessors, tasks

__all__ = ['backbones', 'heads', 'necks', 'preprocessors', 'tasks']
