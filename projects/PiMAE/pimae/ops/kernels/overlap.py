"""``boxes.rotated_overlap`` on the CPU, for when no gradient is wanted. Far pairs cost little."""

from math import cos, sin

from numba import guvectorize
from numpy import float64, ndarray

from pimae.ops.kernels.loops import inner

_ROUNDING = 4 * 2.0**-52


@inner
def _clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inner
def _fraction(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), 1.0) if whole else 0.0


@inner
def _strip(x: float, y: float, next_x: float, next_y: float, length: float, width: float) -> float:
    """The integral of x dy along an edge that is clamped to half a ``length`` and ``width``."""
    enter_y, leave_y = _clamp(y, width), _clamp(next_y, width)
    enter_x = x + (next_x - x) * _fraction(enter_y - y, next_y - y)
    leave_x = next_x + (x - next_x) * _fraction(leave_y - next_y, y - next_y)
    first, last, run = _clamp(enter_x, length), _clamp(leave_x, length), leave_x - enter_x
    lean = _fraction(leave_x - last, run) - _fraction(first - enter_x, run)
    return (first + last + lean * (last - first)) / 2 * (leave_y - enter_y)


@guvectorize(['f4[:], f4[:], f4[:]', 'f8[:], f8[:], f8[:]'], '(n),(n)->()', cache=True)
def rotated_overlap(a: ndarray, b: ndarray, out: ndarray) -> None:
    east, north = float64(a[0]) - b[0], float64(a[1]) - b[1]
    along, across, length, width = a[2] / 2.0, a[3] / 2.0, b[2] / 2.0, b[3] / 2.0
    reach = (along**2 + across**2) ** 0.5 + (length**2 + width**2) ** 0.5
    yaw, turn = float64(b[4]), float64(a[4]) - b[4]
    out[0] = 0 * (east + north + reach + turn)  # NaN stays NaN.
    if not east**2 + north**2 < reach**2:
        return
    yaw_cos, yaw_sin, turn_cos, turn_sin = cos(yaw), sin(yaw), cos(turn), sin(turn)
    centre_x, centre_y = east * yaw_cos + north * yaw_sin, north * yaw_cos - east * yaw_sin
    x, y = along * turn_cos - across * turn_sin, along * turn_sin + across * turn_cos
    next_x, next_y = x - 2 * along * turn_cos, y - 2 * along * turn_sin
    area = size = 0.0
    for _ in range(4):
        strip = _strip(
            centre_x + x, centre_y + y, centre_x + next_x, centre_y + next_y, length, width
        )
        area, size = area + strip, size + abs(strip)
        x, y, next_x, next_y = next_x, next_y, -x, -y
    out[0] += area if area > _ROUNDING * size else 0
