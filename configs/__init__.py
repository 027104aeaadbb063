"""The shipped configs; `pimae.config_path` finds one by name."""
