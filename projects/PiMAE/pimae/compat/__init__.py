"""Repairs to the OpenMMLab stack."""


def install() -> None:
    """Arm the repairs, so that each applies when its target is first imported."""
